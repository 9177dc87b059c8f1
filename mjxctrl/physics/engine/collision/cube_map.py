"""For each cell of a cube map of directions, the few vertices of a hull that may lie furthest."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.fields import Array

_SIDE = 8  # Cells along an edge of the cube.
CELLS = 6 * _SIDE**2
_OVERLAP = 1e-4  # Of neighbouring cells, which covers the rounding in `cell_of`.


def cell_of(direction: Array) -> Array:
    x, y, z = vec.parts(direction)
    is_x = (jnp.abs(x) >= jnp.abs(y)) & (jnp.abs(x) >= jnp.abs(z))
    is_y = jnp.abs(y) >= jnp.abs(z)
    major, u, v, axis = (
        jnp.where(is_x, a, jnp.where(is_y, b, c))
        for a, b, c in ((x, y, z), (y, z, x), (z, x, y), np.arange(3, dtype=np.int32))
    )
    row, column = (
        jnp.clip(((w / jnp.abs(major) + 1) * (_SIDE / 2)).astype(jnp.int32), 0, _SIDE - 1)
        for w in (u, v)
    )
    return ((2 * axis + (major < 0)) * _SIDE + row) * _SIDE + column


def candidates(vertices: np.ndarray) -> list[np.ndarray]:
    """Each cell's vertices, in their order."""
    return _candidates(vertices.astype(float).tobytes())


@functools.lru_cache(256)
def _candidates(numbers: bytes) -> list[np.ndarray]:
    """A vertex is left out if one other lies further at all four corners of the cell."""
    vertices, found = np.frombuffer(numbers).reshape(-1, 3), []
    edges = np.linspace(-1, 1, _SIDE + 1)
    spans = list(zip(edges[:-1] - _OVERLAP, edges[1:] + _OVERLAP, strict=True))
    for axis, sign, rows, columns in itertools.product(range(3), (1, -1), spans, spans):
        corners = np.roll([(sign, u, v) for u in rows for v in columns], axis, 1)
        reach = corners @ vertices.T
        kept = np.flatnonzero((reach >= reach[:, reach.sum(0).argmax(), None]).any(0))
        reach = reach[:, kept]
        rivals = reach[:, np.argsort(-reach.sum(0))[:64], None]
        found.append(kept[(reach[:, None] >= rivals).any(0).all(0)])
    return found
