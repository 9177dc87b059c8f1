"""A heightfield geom: its grid, its triangles, and rays against it, all in its own frame."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import any_of, pick
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX
from mjxctrl.physics.transforms.fusion import materialize


class Terrain:
    """Grid coordinates are integer (column, row) vectors, (..., 2, L)."""

    def __init__(self, model: mujoco.MjModel, hfield_data: Array, geom: int):
        field = model.geom_dataid[geom]
        self.cells = (
            np.array([[model.hfield_ncol[field]], [model.hfield_nrow[field]]], np.int32) - 1
        )
        size = model.hfield_size[field, :, None].astype(float)
        self._half, self._top, self._base = size[:2], size[2], size[3]
        self.cell = 2 * self._half / self.cells
        self._heights, self._start = hfield_data, model.hfield_adr[field]

    def place(self, grid: Array) -> Array:
        return grid * self.cell - self._half

    def cell_at(self, xy: Array) -> Array:
        return jnp.clip(jnp.floor((xy + self._half) / self.cell), 0, self.cells - 1).astype(
            jnp.int32
        )

    def point(self, grid: Array) -> Array:
        """The surface at a grid point. Beyond the edge, the height is the edge's."""
        column, row = vec.parts(jnp.clip(grid, 0, self.cells))
        index = self._start + row * (self.cells[0] + 1) + column
        heights = pick(self._heights, index.reshape(-1, index.shape[-1]))
        height = jnp.broadcast_to(
            heights, (index.size // index.shape[-1], index.shape[-1])
        ).reshape(index.shape)
        return vec.vector([*vec.parts(self.place(grid)), self._top * height])

    def triangle(self, cell: Array, upper: Array) -> list[Array]:
        """The corners, anticlockwise, of a cell's triangle below (0) or above (1) its diagonal."""
        one = np.int32(1)
        return [cell, cell + vec.vector([one, upper]), cell + vec.vector([1 - upper, one])]

    def ray(self, start: Array, direction: Array, limit: Array) -> Array:
        """How far each ray goes to the terrain, or `limit` if that is nearer."""
        slab = rays.distance(
            BOX, np.vstack([self._half, self._base / 2]), start + vec.Z * self._base / 2, direction
        )
        enter, leave = rays.span(
            BOX, np.vstack([self._half, self._top / 2]), start - vec.Z * self._top / 2, direction
        )
        enter, leave, nearest = materialize(
            (jnp.maximum(enter, 0), leave, jnp.minimum(limit, slab))
        )
        entry = start + vec.scale(direction, jnp.where(enter < leave, enter, 0))
        pace = jnp.where(direction[:, :2] == 0, vec.TINY, direction[:, :2])

        def unfinished(walk: tuple[Array, ...]) -> Array:
            _, travelled, nearest = walk
            return jnp.any(travelled < jnp.minimum(leave, nearest))

        def cross_cell(walk: tuple[Array, ...]) -> tuple[Array, ...]:
            cell, travelled, nearest = walk
            corners = [
                self.point(x)
                for x in self.triangle(cell, np.arange(2, dtype=np.int32)[:, None, None])
            ]
            lower, upper = materialize(
                rays.to_triangle(materialize([x - start for x in corners]), direction)
            )
            on_grid = ~any_of((cell < 0) | (cell >= self.cells), 1)
            nearest = jnp.where(on_grid, jnp.minimum(nearest, jnp.minimum(lower, upper)), nearest)
            x, y = vec.parts((self.place(cell + (pace > 0)) - start[:, :2]) / pace)
            cell += jnp.where(pace > 0, 1, -1) * vec.vector([x <= y, x > y])
            return cell, jnp.maximum(travelled, jnp.minimum(x, y)), nearest

        cell = self.cell_at(entry[:, :2])
        # A ray from outside that enters below the surface has met a side.
        nearest = jnp.where(
            (enter > 0) & (enter < leave) & self._is_below(entry, cell),
            jnp.minimum(nearest, enter),
            nearest,
        )
        begin: tuple[Array, ...] = cell, enter, nearest
        return jax.lax.while_loop(unfinished, cross_cell, begin)[2]

    def normal(self, point: Array) -> Array:
        """Of the surface above or below a point. It has no particular length."""
        return self._facet(point, self.cell_at(point[:, :2]))[1]

    def along(self, grid_point: Array, direction: Array) -> Array:
        """A tangent of the surface that leaves a grid point, above or below the direction."""
        level = vec.unit(direction * (1 - vec.Z))
        normal = self.normal(grid_point + level * self.cell.min() / 4)
        return vec.scale(level, normal[:, 2]) - vec.scale(vec.Z, vec.dot(level, normal))

    def _is_below(self, point: Array, cell: Array) -> Array:
        corner, normal = self._facet(point, cell)
        return vec.dot(point - corner, normal) < 0

    def _facet(self, point: Array, cell: Array) -> tuple[Array, Array]:
        x, y = vec.parts((point[:, :2] - self.place(cell)) / self.cell)
        a, b, c = (self.point(corner) for corner in self.triangle(cell, (y > x).astype(jnp.int32)))
        return a, vec.cross(b - a, c - a)
