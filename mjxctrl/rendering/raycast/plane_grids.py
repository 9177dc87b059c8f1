"""OpenGL lights a plane only at the corners of its grid. Along a long floor that shows."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import PLANE
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.rendering.raycast.shapes import Shape
from mjxctrl.rendering.raycast.textures import take
from mjxctrl.rendering.raycast.view import View

_MOST_CELLS = 200  # Along a side.
_MOST_LISTED = 2000  # Vertices.


def grids(view: View, model: mujoco.MjModel) -> jax.Array:
    """(shapes, 2, 2): a corner of a cell and its size, along x and y. Other shapes have zeros."""
    spacing, steps = _spacing(view, model)
    corner = steps * jnp.round(view.table.eye[:, :2] / np.where(steps > 0, steps, 1))
    return jnp.stack([corner, spacing], 1)


def corners(shape: Shape, grid: Array, point: Vector) -> list[tuple[Array, Array, Array]]:
    """Of the triangle around a point of a plane: each one's weight, and its lines along x and y."""
    local = Vector(shape.eye) + apply(shape.turn, point)

    def cell(axis: int) -> tuple[Array, Array]:
        x, (start, size) = local.components[axis], grid[:, axis]
        line = jnp.floor((x - start) / size)
        low, high = (_place(shape, grid, axis, i) for i in (line, line + 1))
        return materialize((line, (x - low) / jnp.maximum(high - low, 1e-9)))

    (i, u), (j, v) = cell(0), cell(1)
    is_first = u + v < 1
    return [
        (jnp.where(is_first, u, 1 - v), i + 1, j),
        (jnp.where(is_first, v, 1 - u), i, j + 1),
        (jnp.abs(1 - u - v), jnp.where(is_first, i, i + 1), jnp.where(is_first, j, j + 1)),
    ]


def vertex(shape: Shape, grid: Array, i: Array, j: Array) -> Vector:
    """Where two lines of the grid cross, in the camera's frame."""
    x, y, z = map(Vector, shape.turn)
    a, b = (_place(shape, grid, axis, line) - shape.eye[axis] for axis, line in enumerate((i, j)))
    return materialize(x * a + y * b - z * shape.eye[2])


class Vertices:
    """All those of the planes that have few. To light them once costs less than in each pixel.

    Attributes:
      shapes: The plane of each vertex, with the vertices as the last axis.
      points: In the camera's frame.
      is_listed: For each shape, whether its vertices are here.
    """

    def __init__(self, view: View, model: mujoco.MjModel, grids: jax.Array):
        is_plane, spacing = view.shapes.kind == PLANE, _spacing(view, model)[0]
        halves = model.geom_size[view.shapes.objects[is_plane, 0], :2]
        last = np.zeros(spacing.shape, np.int32)  # The lines run from minus this to this.
        last[is_plane] = np.ceil(halves / spacing[is_plane] + 1e-3) * (halves > 0)
        counts = (2 * last + 1).prod(1) * last.all(1)
        counts *= counts <= _MOST_LISTED
        counts *= np.cumsum(counts) <= _MOST_LISTED
        owners = np.repeat(np.arange(len(counts)), counts)
        self._middle, self._row = np.cumsum(counts) - counts // 2 - 1, 2 * last[:, 1] + 1
        from_middle, row = np.arange(len(owners)) - self._middle[owners], self._row[owners]
        i = np.round(from_middle / row)
        given = view.table, grids
        self.shapes, grid = jax.tree.map(lambda x: jnp.moveaxis(x[owners], 0, -1), given)
        self.points = vertex(self.shapes, grid, *np.array([i, from_middle - i * row], np.float32))
        size = view.table.size[:, :2]  # An episode may have its own.
        self.is_listed = (counts > 0) & ((size > 0) & (size < last * spacing)).all(1)

    def index(self, number: Array, i: Array, j: Array) -> Array:
        """Of the vertex where two lines cross, in a shape that is listed."""
        middle, row = (take(x.astype(np.float32), number) for x in (self._middle, self._row))
        return materialize((middle + i * row + j).astype(jnp.int32))


def _place(shape: Shape, grid: Array, axis: int, line: Array) -> Array:
    """Of a line along an axis of the plane. Those beyond its edge are moved onto that."""
    edge = jnp.where(shape.size[axis] > 0, shape.size[axis], jnp.inf)
    return jnp.clip(grid[0, axis] + grid[1, axis] * line, -edge, edge)


def _spacing(view: View, model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """(shapes, 2): the size of a cell, and the steps in which an endless plane moves."""
    spacing, steps = np.zeros((2, len(view.shapes.kind), 2), np.float32)
    for number in np.flatnonzero(view.shapes.kind == PLANE):
        geom = view.shapes.objects[number, 0]
        *halves, asked = model.geom_size[geom]
        repeats = np.vstack([model.mat_texrepeat, np.zeros(2)])[model.geom_matid[geom]]
        for axis, (half, repeat) in enumerate(zip(halves, repeats, strict=True)):
            if half > 0:
                spacing[number, axis] = 2 * max(asked, half / (_MOST_CELLS - 2))
                continue
            # An endless plane follows the camera, in steps that keep its texture in place.
            step = 2 / repeat if repeat > 0 else 2.1 * view.far / (_MOST_CELLS - 2)
            steps[number, axis] = step
            spacing[number, axis] = (2.1 * view.far + 2 * step) / _MOST_CELLS
    return spacing, steps
