"""Draws as MuJoCo's OpenGL renderer does, in the same passes."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply
from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.model.shapes import BOX, HFIELD
from mjxctrl.physics.transforms.fusion import as_one_kernel, materialize
from mjxctrl.rendering.images import Request
from mjxctrl.rendering.raycast import textures, triangles, viewpoints
from mjxctrl.rendering.raycast.caster import RayCaster
from mjxctrl.rendering.raycast.meshes import Meshes, Posed
from mjxctrl.rendering.raycast.painter import Painter
from mjxctrl.rendering.raycast.rasterizer import Rasterizer
from mjxctrl.rendering.raycast.shader import Mirror, Shader
from mjxctrl.rendering.raycast.shadows import Shadow
from mjxctrl.rendering.raycast.shapes import OPAQUE
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.raycast.view import CENTRE, View
from mjxctrl.rendering.raycast.viewpoints import Camera

_FOUR_SAMPLES = np.array([[1, 5], [3, 1], [5, 7], [7, 3]], np.float32) / 8  # The standard pattern.


class FaithfulCaster(RayCaster):
    """Has shadows and antialiasing as the model says, whatever the request."""

    def __init__(self, model: mujoco.MjModel, request: Request):
        super().__init__(model, request._replace(antialias=True), is_faithful=True)
        self._samples = _FOUR_SAMPLES if model.vis.quality.offsamples else CENTRE
        ids, kinds = self._shapes.objects[self._shapes.triangulated].T
        is_skin = kinds == int(mujoco.mjtObj.mjOBJ_SKIN)
        parts = ids[~is_skin].tolist(), ids[is_skin].tolist()
        self._meshes = Meshes(model, *parts, request) if ids.size else None

    def _draw(self, fields: Fields) -> Fields:
        ask, m = self._request, self._shapes.snapshot(fields)
        posed = self._meshes.pose(m) if self._meshes else None
        eye = viewpoints.camera(m, ask.camera)
        view = View(self._shapes, m, eye, ask.height, ask.width)
        lights = viewpoints.lights(m, eye)
        mesh = (_seen_from(eye, posed).points, *self._faces(m)) if posed else None
        shadows = [Shadow(view, m, x, mesh) for x in lights if x.casts_shadow]
        shader = Shader(view, m, lights, shadows if m.compiled.vis.quality.shadowsize else [])
        reflection = None if self._shapes.mirror is None else self._reflection(m, view, posed)
        colour = self._paint(shader, view, m, posed, reflection)
        channels = (textures.channels(x) for x in colour.swapaxes(0, 1))
        count = len(self._samples)
        images = {
            "pixels": view.untile((sum(channels, jnp.uint32(count // 2)) // count).astype("u1"))
        }
        images |= self._geometry(m, view, posed) if ask.depth or ask.segmentation else {}
        return {name: images[name] for name in ask.shapes()}

    def _reflection(self, m: Snapshot, view: View, posed: Posed | None) -> jax.Array:
        """The colours that the mirror adds: of the scene, from the camera's mirror image."""
        number, eye = self._shapes.mirror or 0, view.eye
        shape = view.shape(jnp.int32(number))
        height = shape.eye[2] - (shape.size[2] if self._shapes.kind[number] == BOX else 0)
        normal = eye.mat @ shape.turn[2]
        mirrored = eye._replace(
            pos=eye.pos - 2 * height * normal, mat=eye.mat - 2 * jnp.outer(normal, shape.turn[2])
        )
        mirror = Mirror(self._shapes.reflectance(m), jnp.append(-shape.turn[2], -height))
        other = View(self._shapes, m, mirrored, *view.size)
        lights = viewpoints.lights(m, mirrored, facing=-eye.mat[:, 2])
        return self._paint(Shader(other, m, lights, [], mirror), other, m, posed)

    def _paint(
        self,
        shader: Shader,
        view: View,
        m: Snapshot,
        posed: Posed | None,
        reflection: jax.Array | None = None,
    ) -> jax.Array:
        """(tiles, samples, pixels) of packed colours."""
        shapes, painter = self._shapes, Painter(view, self._samples, shader)
        is_mirrored = shader.mirror is not None
        # A terrain hides the floor that would reflect it, and is dear to draw.
        is_ground = (np.arange(len(shapes.kind)) == shapes.mirror) | (shapes.kind == HFIELD)
        alpha = shapes.colours(m)[:, 3] * ~(is_mirrored & is_ground)
        if posed:
            posed = _seen_from(view.eye, posed)
            nearest = self._nearest(m, view, posed, self._samples, is_mirrored)
            nearest = jax.tree.map(view.to_tiles, nearest)

        def paint() -> jax.Array:
            frame = painter.blank()
            if self._meshes and posed:
                frame = painter.meshes(frame, self._meshes, posed, nearest)
            frame = painter.solids(frame, alpha >= OPAQUE, True, reflection)
            if shapes.sky is not None and not is_mirrored:
                frame = painter.sky(frame, shapes.sky)
                frame = (
                    frame
                    if shapes.endless is None
                    else painter.haze(frame, m.compiled, shapes.endless)
                )
            return painter.solids(frame, (alpha > 0) & (alpha < OPAQUE), False).colour

        return as_one_kernel(paint)

    def _geometry(self, m: Snapshot, view: View, posed: Posed | None) -> Fields:
        """The depth and the object at the middle of each pixel."""
        frame = Rasterizer(view, m, rays=1).render(False, True, False)
        depth, shape = frame.depth, jnp.asarray(frame.shape)
        if self._meshes and posed:
            nearest = self._nearest(m, view, _seen_from(view.eye, posed), CENTRE, False)
            face, reach = (x[:, 0] for x in nearest)
            owner = jnp.int32(self._shapes.triangulated[self._meshes.owners])[face]
            shape = jnp.where(reach < jnp.asarray(frame.shape_depth), owner, shape)
            depth = jnp.minimum(depth, reach)
        return {"depth": depth, "segmentation": self._shapes.segmentation(shape)}

    def _faces(self, m: Snapshot) -> tuple[np.ndarray, Array]:
        """Their corners, and whether each is shown in this episode."""
        assert self._meshes
        alpha = self._shapes.colours(m)[self._shapes.triangulated, 3]
        return self._meshes.faces, (alpha > 0)[self._meshes.owners]

    def _nearest(
        self, m: Snapshot, view: View, posed: Posed, samples: np.ndarray, is_mirrored: bool
    ) -> triangles.Nearest:
        (height, width), (x, y, z), (faces, is_shown) = view.size, posed.points, self._faces(m)
        across, down = x / view.pixel - z * width / 2, -y / view.pixel - z * height / 2
        faces = faces[::-1] if is_mirrored else faces  # A mirror turns them clockwise.
        vertices = [across, down, -z, -z]
        return triangles.rasterize(vertices, faces, is_shown, view.size, samples, view.near)


def _seen_from(eye: Camera, posed: Posed) -> Posed:
    points = apply(eye.mat.T, posed.points - Vector(eye.pos))
    return materialize(Posed(points, apply(eye.mat.T, posed.normals)))
