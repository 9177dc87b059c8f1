"""Whether points are in a light's shadow: by a ray to each solid, and by a shadow map of meshes."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl import rotations
from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply, dot
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import if_any, take_rows
from mjxctrl.rendering.raycast import shading, triangles
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.raycast.view import CENTRE, View
from mjxctrl.rendering.raycast.viewpoints import Light

_WIDEST = np.radians(80).item()
_FEWEST_TEXELS = 32  # Along a side of the map, which is otherwise as large as the image.
_BIAS = 1.5  # Texels by which a point must lie behind a mesh.


class Shadow:
    """MuJoCo's shadows fall only inside the frustum of its own shadow map, and so do these.

    Args:
      view: The camera's.
      m: The snapshot.
      light: One that casts shadows.
      mesh: The vertices of the meshes in the camera's frame, their faces, and which are shown.
    """

    def __init__(
        self,
        view: View,
        m: Snapshot,
        light: Light,
        mesh: tuple[Vector, np.ndarray, Array] | None,
    ):
        self._view, self._origin, scales = view, light.origin, m.compiled.vis.map
        ahead, (x, y, _) = light.direction, view.eye.mat
        up = jnp.cross(ahead, x)
        up = rotations.unit(jnp.where(up @ up > 0.01, up, jnp.cross(ahead, y)))
        self._axes = jnp.stack([jnp.cross(ahead, up), up, ahead])
        self._is_parallel = light.pos is None
        cutoff = jnp.arccos(light.cone[0]) * scales.shadowscale if light.cone else _WIDEST
        clip = scales.shadowclip * m.compiled.stat.extent
        self._half_width = clip if self._is_parallel else jnp.tan(jnp.minimum(cutoff, _WIDEST))
        table, self._casters = view.table, view.shapes.casters
        centres = -jnp.einsum("ni,nij->nj", table.eye, table.turn)
        radii = jnp.where(table.rgba[:, 3] > 0, jnp.square(table.half).sum(1), -1)
        self._spheres = jnp.column_stack([centres, radii])[self._casters]  # With squared radii.
        self._map = self._make_map(*mesh) if mesh else None

    def __call__(self, own: Array, is_seen: Array, point: Vector) -> Array:
        """For points of the shape numbered `own`. Those that are not seen come out lit."""
        across, down, depth = materialize(self._project(point))
        is_within = jnp.maximum(jnp.abs(across), jnp.abs(down)) < self._half_width
        is_within = materialize(is_within & is_seen & (depth > self._view.near))
        to_light = Vector(-self._axes[2]) if self._is_parallel else Vector(self._origin) - point
        direction = materialize(shading.unit(to_light))
        distance = materialize(depth / -dot(self._axes[2], direction))

        def test(i: Array, is_blocked: Array) -> Array:
            *centre, radius = take_rows(self._spheres, i)[0]
            gap, index = Vector(centre) - point, jnp.int32(self._casters)[i]
            along = jnp.maximum(dot(gap, direction), 0)
            is_near = (dot(gap, gap) - along * along < radius) & is_within & (index != own)

            def exactly() -> Array:
                travel = self._view.travel(self._view.shape(index), point, direction)
                return is_blocked | (is_near & (travel > 0) & (travel < distance))

            return if_any(is_near := materialize(is_near), exactly, is_blocked)

        def by_all() -> Array:
            by_meshes = is_within & self._look_up(across, down, depth)
            count = len(self._casters)
            return jax.lax.fori_loop(0, count, test, by_meshes) if count else by_meshes

        return if_any(is_within, by_all, cast(Array, jnp.zeros_like(is_within)))

    def _project(self, point: Vector) -> tuple[Array, Array, Array]:
        """Where the light sees a point, and how far ahead."""
        x, y, depth = apply(self._axes, point - Vector(self._origin))
        scale = 1 if self._is_parallel else 1 / jnp.maximum(depth, self._view.near)
        return x * scale, y * scale, depth

    def _make_map(
        self, points: Vector, faces: np.ndarray, is_shown: Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Its corner, its texels a unit, and its depths. It is fitted around the meshes.

        It has the faces that are turned away from the light, so that no lit face shades itself.
        """
        *place, depth = materialize(self._project(points))
        side, places = max(*self._view.size, _FEWEST_TEXELS), jnp.stack(place)
        low, high = (
            jnp.clip(x, -self._half_width, self._half_width) for x in (places.min(1), places.max(1))
        )
        scale = (side - 2) / jnp.maximum(high - low, 1e-6)
        corner = low - 1 / scale  # The outermost texels stay empty.
        texels = ((x - corner[i]) * scale[i] for i, x in enumerate(place))
        vertices = [*texels, jnp.ones_like(depth), depth]
        is_ahead = (depth > self._view.near)[faces].all(0)
        shown = is_shown & is_ahead
        nearest = triangles.rasterize(vertices, faces, shown, (side, side), CENTRE, self._view.near)
        return corner, scale, nearest.depth[:, 0]

    def _look_up(self, across: Array, down: Array, depth: Array) -> Array:
        if self._map is None:
            return np.zeros(depth.shape, bool)
        corner, scale, depths = self._map
        column, row = (
            jnp.clip((x - corner[i]) * scale[i], 0, len(depths) - 1).astype(jnp.int32)
            for i, x in enumerate((across, down))
        )
        place = materialize(row * len(depths) + column)
        texel = (1 if self._is_parallel else depth) / jnp.minimum(scale[0], scale[1])  # Metres.
        return materialize(depths.ravel().at[place].get(mode="clip")) < depth - _BIAS * texel
