"""Finds the nearest triangle at each sample of an image, with work in proportion to their area.

Vertices are homogeneous: (x, y, w) lies x / w pixels across and y / w down. So a triangle that
reaches behind the camera needs no clipping (Olano and Greer 1997).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.tuning import tuning


class Nearest(NamedTuple):
    """Each is (height, samples, width)."""

    face: jax.Array  # -1 for none.
    depth: jax.Array  # Infinite for none.


def rasterize(
    vertices: Sequence[Array],
    faces: np.ndarray,
    is_shown: Array,
    size: tuple[int, int],
    samples: np.ndarray,
    near: float,
) -> Nearest:
    """Of the faces whose corners go anticlockwise in the image.

    Args:
      vertices: Their x, y, w and the depth.
      faces: (3, faces).
      is_shown: For each face.
      size: The height and the width.
      samples: As for `View.rays`. They divide a pixel into rows of equal height, from the top.
      near: The least depth that is seen.
    """
    (height, width), count, at_once = size, len(samples), tuning().fragments
    table = materialize(jnp.stack(materialize(list(vertices)), 1))
    corners = materialize([table[x] for x in faces])
    top, left, rows, columns = _boxes(corners, size, samples, near)
    areas = materialize(rows * columns * is_shown)
    ends = jnp.cumsum(areas)
    boxes = materialize(jnp.stack([ends - areas, top, left, columns], 1))
    # One word holds a depth above a face, so that the least word is of the nearest face.
    face_bits = faces.shape[1].bit_length()
    least = jnp.maximum(vertices[3].min(), near)
    step = jnp.maximum(vertices[3].max() - least, 1e-9) / (2 ** min(31 - face_bits, 22) - 2)
    empty = np.iinfo(np.int32).max

    def draw(chunk: jax.Array, words: jax.Array) -> jax.Array:
        number = chunk * at_once + jnp.arange(at_once, dtype=jnp.int32)
        face = jnp.searchsorted(ends, number, side="right", method="scan_unrolled")
        face = materialize(jnp.minimum(face, len(ends) - 1).astype(jnp.int32))
        first, top, left, columns = materialize(boxes[face]).T
        down, across = jnp.divmod(number - first, jnp.maximum(columns, 1))
        row, column = materialize((top + down, left + across))
        x, y = column + jnp.asarray(samples[:, 1])[row % count], (row + 0.5) / count
        own = [materialize(corner[face]).T for corner in corners]
        weights = barycentric(own, x, y)
        depth = sum(w * v[3] for w, v in zip(weights, own, strict=True)) / sum(weights)
        is_inside = (weights[0] >= 0) & (weights[1] >= 0) & (weights[2] >= 0)
        is_inside &= (depth > near) & (number < ends[-1])
        word = (jnp.maximum(depth - least, 0) / step).astype(jnp.int32) << face_bits | face
        return words.at[row * width + column].min(jnp.where(is_inside, word, empty), mode="drop")

    blank = jnp.full(height * count * width, empty, jnp.int32)
    words = jax.lax.fori_loop(0, -(-ends[-1] // at_once), draw, blank).reshape(height, count, width)
    face, depth = words & (2**face_bits - 1), least + ((words >> face_bits) + 0.5) * step
    return Nearest(jnp.where(words < empty, face, -1), jnp.where(words < empty, depth, jnp.inf))


def barycentric(corners: Iterable[Iterable[Array]], x: Array, y: Array) -> list[Array]:
    """The corners' weights at a place in the image, not yet divided by their sum."""
    a, b, c = ((u - x * w, v - y * w) for u, v, w, *_ in corners)
    return [p[1] * q[0] - p[0] * q[1] for p, q in ((b, c), (c, a), (a, b))]


def _boxes(
    corners: list[jax.Array], size: tuple[int, int], samples: np.ndarray, near: float
) -> list[jax.Array]:
    """The first row and column of samples that each face may cover, and how many of each."""
    a, b, c = (x.T for x in corners)
    is_whole = (a[3] > near) & (b[3] > near) & (c[3] > near)
    is_cut = ~is_whole & ((a[3] > near) | (b[3] > near) | (c[3] > near))
    for axis, side in enumerate(size[::-1]):  # A cut face that lies beyond an edge covers nothing.
        is_cut &= (a[axis] > 0) | (b[axis] > 0) | (c[axis] > 0)
        is_cut &= (a[axis] < side * a[2]) | (b[axis] < side * b[2]) | (c[axis] < side * c[2])
    weights = barycentric([v / v[2] for v in (a, b, c)], a[0] / a[2], a[1] / a[2])
    is_facing = weights[0] > 0  # At its own corner, a weight is twice the face's area.

    def span(axis: int, scale: int, offsets: np.ndarray, limit: int) -> tuple[jax.Array, jax.Array]:
        p, q, r = (scale * v[axis] / v[2] for v in (a, b, c))
        first = jnp.ceil(jnp.minimum(jnp.minimum(p, q), r) - offsets.max())
        end = jnp.floor(jnp.maximum(jnp.maximum(p, q), r) - offsets.min()) + 1
        first, end = (jnp.clip(x, 0, limit).astype(jnp.int32) for x in (first, end))
        count = jnp.maximum(end - first, 0) * (is_whole & is_facing)
        return jnp.where(is_cut, 0, first), jnp.where(is_cut, limit, count)

    top, rows = span(1, len(samples), np.array([0.5], np.float32), size[0] * len(samples))
    left, columns = span(0, 1, samples[:, 1], size[1])
    return materialize([top, left, rows, columns])
