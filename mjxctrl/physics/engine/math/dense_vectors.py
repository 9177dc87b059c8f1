"""Geometry in space, for collisions and rays, where no component is known in advance.

Vectors are arrays (..., 3, L), matrices (..., 3, 3, L), and scalars (..., L).
"""

from collections.abc import Iterable, Sequence

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl.physics.engine.math.arrays import sqrt, stack
from mjxctrl.physics.fields import Array

TINY = 1e-15
# In float32 because JAX remembers how it converted a float64 array, even after x64 is switched.
X, Y, Z = np.eye(3, dtype=np.float32)[..., None]


def parts(v: Array) -> list[Array]:
    return [v[..., i, :] for i in range(v.shape[-2])]


def vector(components: Iterable[ArrayLike]) -> Array:
    return stack(components, -2)


def scale(v: Array, s: Array) -> Array:
    return v * s[..., None, :]


def choose(condition: Array, a: ArrayLike, b: ArrayLike) -> Array:
    """Vector `a` where the scalar `condition` holds, else `b`."""
    return jnp.where(condition[..., None, :], a, b)


def dot(a: Array, b: Array) -> Array:
    first, *rest = (x * y for x, y in zip(parts(a), parts(b), strict=True))
    return sum(rest, first)


def cross(a: Array, b: Array) -> Array:
    u, v = parts(a), parts(b)
    return vector(u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3))


def norm(v: Array) -> Array:
    return sqrt(dot(v, v))


def unit(v: Array, fallback: ArrayLike | None = None) -> Array:
    """The direction of `v`. Where it has none, `fallback`, by default the first axis."""
    length, fallback = norm(v), np.eye(v.shape[-2], 1) if fallback is None else fallback
    return choose(length < TINY, fallback, scale(v, 1 / jnp.maximum(length, TINY)))


def barycentric(corners: Array | Sequence[Array], along: Array) -> list[Array]:
    """The shares of three corners in the point where the line along `along` meets their plane."""
    a, b, c = corners
    shares = [dot(along, cross(q, r - q)) for q, r in ((b, c), (c, a), (a, b))]
    return [share / (shares[0] + shares[1] + shares[2]) for share in shares]


def column(matrix: Array, i: int) -> Array:
    return matrix[..., i, :]


def apply(matrix: Array, v: Array) -> Array:
    """From the frame whose axes are the matrix's columns."""
    x, y, z = (scale(column(matrix, i), part) for i, part in enumerate(parts(v)))
    return x + y + z


def unapply(matrix: Array, v: Array) -> Array:
    """Into the frame whose axes are the matrix's columns."""
    x, y, z = (scale(matrix[..., i, :, :], part) for i, part in enumerate(parts(v)))
    return x + y + z
