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
from mjxctrl.rendering.raycast.view import View

_MOST_CELLS = 200  # Along a side.


def grids(view: View, model: mujoco.MjModel) -> jax.Array:
    """(shapes, 2, 2): a corner of a cell and its size, along x and y. Other shapes have zeros."""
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
    corner = steps * jnp.round(view.table.eye[:, :2] / np.where(steps > 0, steps, 1))
    return jnp.stack([corner, spacing], 1)


def corners(shape: Shape, grid: Array, point: Vector) -> list[tuple[Array, Vector]]:
    """Of the triangle around a point of a plane, each with its weight. In the camera's frame."""
    local = Vector(shape.eye) + apply(shape.turn, point)

    def cell(axis: int) -> tuple[Array, Array, Array]:
        x, (start, size) = local.components[axis], grid[:, axis]
        edge = jnp.where(shape.size[axis] > 0, shape.size[axis], jnp.inf)
        line = start + size * jnp.floor((x - start) / size)
        low, high = jnp.clip(line, -edge, edge), jnp.clip(line + size, -edge, edge)
        return materialize((low - x, high - x, (x - low) / jnp.maximum(high - low, 1e-9)))

    def moved(x: Array, y: Array) -> Vector:
        return materialize(point + Vector(shape.turn[0]) * x + Vector(shape.turn[1]) * y)

    (left, right, u), (near, far, v) = cell(0), cell(1)
    is_first = u + v < 1
    third = moved(jnp.where(is_first, left, right), jnp.where(is_first, near, far))
    return [
        (jnp.where(is_first, u, 1 - v), moved(right, near)),
        (jnp.where(is_first, v, 1 - u), moved(left, far)),
        (jnp.abs(1 - u - v), third),
    ]
