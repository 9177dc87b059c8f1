"""Images from C MuJoCo's OpenGL renderer."""

import numbers
import threading
import weakref
from collections.abc import Sequence

import mujoco
import numpy as np

from mjxctrl.errors import UsageError, check_count, unknown
from mjxctrl.rendering import opengl
from mjxctrl.rendering.decorations import PLAIN, Decorations, TextOverlay

_LARGEST_SIDE = 4096
_FREE_CAMERA = -1


class Renderer:
    """Draws models that share their textures and meshes. OpenGL starts with the first image."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._context: mujoco.MjrContext = None
        self._terrain = np.zeros(0)

    def render(
        self,
        model: mujoco.MjModel,
        data: mujoco.MjData,
        camera: int | str | mujoco.MjvCamera | None,
        height: int,
        width: int,
        depth: bool = False,
        segmentation: bool = False,
        scene_option: mujoco.MjvOption | None = None,
        decorations: Decorations = PLAIN,
    ) -> np.ndarray:
        """See `Env.render`."""
        check_count("height", height, 1, _LARGEST_SIDE)
        check_count("width", width, 1, _LARGEST_SIDE)
        if depth and segmentation:
            raise UsageError("Ask for depth or for segmentation, one image at a time.")
        if (depth or segmentation) and (decorations.overlays or decorations.flags):
            raise UsageError("Overlays and render flags are for colour images. Leave them out.")
        view = camera if isinstance(camera, mujoco.MjvCamera) else view_from(model, camera)
        scene_option = scene_option or default_option()
        with self._lock:
            if self._context is None:
                self.start(model)
            scene = self._scene
            mujoco.mjv_updateScene(
                model, data, scene_option, None, view, mujoco.mjtCatBit.mjCAT_ALL, scene
            )
            scene.flags[:] = self._default_flags
            scene.flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = segmentation
            scene.flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = segmentation
            decorations.apply(scene)
            with self._gl.as_current():
                image = self._draw(model, height, width, depth, decorations.overlays)[::-1]
            if segmentation:
                return _objects(scene, image)
        return _metres(model, image) if depth else image.copy()

    def start(self, model: mujoco.MjModel) -> None:
        self._gl = opengl.new_context()
        with self._gl.as_current():
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
        self._scene = mujoco.MjvScene(model, 1000 + 4 * (model.ngeom + model.nsite + model.nwrap))
        self._default_flags = self._scene.flags.copy()
        weakref.finalize(self, _free, self._gl, self._context)

    def _draw(
        self,
        model: mujoco.MjModel,
        height: int,
        width: int,
        depth: bool,
        overlays: Sequence[TextOverlay],
    ) -> np.ndarray:
        context = self._context
        if width > context.offWidth or height > context.offHeight:
            mujoco.mjr_resizeOffscreen(
                max(width, context.offWidth), max(height, context.offHeight), context
            )
        if not np.array_equal(self._terrain, model.hfield_data):
            self._terrain = model.hfield_data.copy()
            for heightfield in range(model.nhfield):
                mujoco.mjr_uploadHField(model, context, heightfield)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        viewport = mujoco.MjrRect(0, 0, width, height)
        mujoco.mjr_render(viewport, self._scene, context)
        for overlay in overlays:
            overlay.draw(context, viewport)
        image = (
            np.empty((height, width), np.float32)
            if depth
            else np.empty((height, width, 3), np.uint8)
        )
        mujoco.mjr_readPixels(None if depth else image, image if depth else None, viewport, context)
        return image


def show_reward(model: mujoco.MjModel, reward: float) -> None:
    """Fades each material x from x_default to x_highlight, if it has them, as `reward` nears 1."""
    materials = {model.material(i).name: model.material(i) for i in range(model.nmat)}
    glow = np.clip(reward, 0, 1) ** 4
    for name, material in materials.items():
        plain, bright = materials.get(f"{name}_default"), materials.get(f"{name}_highlight")
        if plain and bright:
            material.rgba = (1 - glow) * plain.rgba + glow * bright.rgba


def camera_id(model: mujoco.MjModel, camera: int | str | None) -> int:
    """None is the model's first camera, or the free camera if it has none."""
    names = [model.camera(i).name for i in range(model.ncam)]
    if camera is None:
        return 0 if names else _FREE_CAMERA
    if isinstance(camera, str):
        if camera not in names:
            raise unknown("camera", camera, filter(None, names))
        return names.index(camera)
    if not (isinstance(camera, numbers.Integral) and _FREE_CAMERA <= camera < model.ncam):
        raise UsageError(
            f"There is no camera {camera!r}. Give -1 for the free camera, or the name or index of "
            f"one of the model's: {names}."
        )
    return int(camera)


def default_option() -> mujoco.MjvOption:
    option = mujoco.MjvOption()
    option.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
    return option


def view_from(model: mujoco.MjModel, camera: int | str | None) -> mujoco.MjvCamera:
    view = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, view)
    if (index := camera_id(model, camera)) != _FREE_CAMERA:
        view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
    return view


def _metres(model: mujoco.MjModel, depth_buffer: np.ndarray) -> np.ndarray:
    near, far = model.vis.map.znear * model.stat.extent, model.vis.map.zfar * model.stat.extent
    return (near * far / (far - depth_buffer.astype(float) * (far - near))).astype(np.float32)


def _objects(scene: mujoco.MjvScene, colours: np.ndarray) -> np.ndarray:
    """The (id, type) at each pixel. A colour is a 24-bit segment number plus 1; 0 is the sky."""
    objects = np.full((scene.ngeom + 1, 2), -1, np.int32)
    for geom in scene.geoms[: scene.ngeom]:
        if geom.segid >= 0:
            objects[geom.segid + 1] = geom.objid, geom.objtype
    return objects[colours @ (256 ** np.arange(3))]


def _free(gl: opengl.Context, context: mujoco.MjrContext) -> None:
    with gl.as_current():
        context.free()
    gl.free()
