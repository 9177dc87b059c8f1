"""The friction within an elliptic cone that leaves a contact the least slip: C's mju_QCQP.

Friction is in units of the contact's coefficients, so that the cone's section is a ball. Vectors
are (..., axes, L) and matrices (..., axes, axes, L).
"""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import contract
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.derivatives import frozen, is_differentiating, with_derivative_of
from mjxctrl.physics.transforms.fusion import materialize

SINGULAR = 1e-10  # C's threshold, which is not relative to anything.
_MAX_ITERATIONS = 20
_ROUNDINGS = 30


def is_singular(delassus: Array, can_roll: Array) -> Array:
    """Whether C gives up on a contact: by the pivots for condim 6, and else by their product.

    That is so if it cannot slip along every axis, but also if a coefficient is merely small.
    """
    pivots = _invert(delassus)[1]
    noise = _ROUNDINGS * jnp.finfo(delassus.dtype).eps
    sound = functools.reduce(operator.mul, pivots) >= jnp.where(can_roll, 0, SINGULAR)
    for i, pivot in enumerate(pivots):
        sound &= pivot >= jnp.maximum(noise * delassus[..., i, i, :], can_roll * SINGULAR)
    return ~sound


def solve(matrix: Array, linear: Array, radius: Array) -> Array:
    """Minimises x·matrix·x / 2 - linear·x over |x| <= radius, by Newton's method on 1 / |x|."""
    identity = np.eye(len(linear))[..., None]
    limit = radius * (1 + _ROUNDINGS * jnp.finfo(linear.dtype).eps)

    def tighten(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        multiplier, _, _, count = carry
        inverse = _invert(matrix + identity * multiplier)[0]
        x = contract(inverse, linear)
        length = vec.norm(x)
        outside, direction = (length > limit) & (radius > 0), x / length
        step = (length / radius - 1) / contract(direction, contract(inverse, direction))
        x = jnp.where(length > radius, direction * radius, x)
        return jnp.where(outside, multiplier + step, multiplier), x, outside, count + 1

    def search() -> tuple[Array, ...]:
        start = jnp.zeros_like(radius), linear, jnp.ones_like(radius, bool), jnp.int32(0)
        return jax.lax.while_loop(lambda c: c[2].any() & (c[3] < _MAX_ITERATIONS), tighten, start)

    multiplier, x, _, _ = frozen(search)
    if is_differentiating():
        x = _implicit(matrix + identity * multiplier, linear, radius, x, multiplier > 0)
    return jnp.where(radius > 0, x, 0)


def _implicit(matrix: Array, linear: Array, radius: Array, x: Array, is_on_ball: Array) -> Array:
    """The minimum, which moves so that matrix·x = linear holds, and on the ball, |x| = radius."""
    inverse = frozen(lambda: _invert(matrix)[0])
    free, response = contract(inverse, linear - contract(matrix, x)), contract(inverse, x)
    excess = contract(x, free) - radius**2 / 2
    growth = jnp.where(is_on_ball, 1 / jnp.maximum(contract(x, response), vec.TINY**2), 0)
    return with_derivative_of(x, free - response * growth * excess)


def _invert(matrix: Array) -> tuple[Array, list[Array]]:
    """The inverse of a symmetric matrix by Gauss-Jordan elimination, and the pivots."""
    pivots = []
    for i, is_own in enumerate(np.eye(matrix.shape[-2], dtype=bool)[..., None]):
        pivots.append(matrix[..., i, i, :])
        line = jnp.where(is_own, -1, matrix[..., i, :, :])
        rest = jnp.where(is_own | is_own[:, None], 0, matrix)
        scaled = vec.scale(line, 1 / pivots[-1])
        matrix = materialize(rest - line[..., None, :, :] * scaled[..., None, :])
    return -matrix, pivots
