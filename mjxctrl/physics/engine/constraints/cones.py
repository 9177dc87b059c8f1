"""Friction cones: a contact's force from its residual, both (..., K, dims, L) in its frame.

`friction` is (K, dims, L), and 0 along the normal and on the axes beyond a contact's own condim.
`stiffness` is that of a frictionless contact, (K, L).
"""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import numpy_for, total
from mjxctrl.physics.fields import Array


def pyramidal(residual: Array, stiffness: Array, friction: Array, impratio: float) -> Array:
    plus, minus = pyramid_edges(residual, stiffness, friction, impratio)
    return _join(total((plus + minus)[..., 1:, :], -2), friction * (plus - minus))


def pyramid_edges(
    residual: Array, stiffness: Array, friction: Array, impratio: float
) -> list[Array]:
    """The forces along each friction axis's two edges of the pyramid, which never pull."""
    per_edge = edge_stiffness(friction, impratio)
    normal, sideways = residual[..., :1, :], friction * residual
    edges = normal + sideways, normal - sideways
    return [jnp.where(edge < 0, -stiffness[:, None] * per_edge * edge, 0) for edge in edges]


def edge_stiffness(friction: Array, impratio: float) -> Array:
    """Of one edge along each axis, in units of `stiffness`."""
    xp, slide = numpy_for(friction), friction[:, 1:2]
    return xp.where(
        slide > 0,
        (friction > 0) * impratio / xp.maximum(2 * slide**2 * (1 + slide**2), vec.TINY),
        0.5 / (friction.shape[1] - 1),  # Without friction all the edges are the normal.
    )


def elliptic(residual: Array, stiffness: Array, friction: Array, impratio: float) -> Array:
    """A contact separates, sticks, or slides with its force on the cone."""
    mu = numpy_for(friction).where(friction[:, 1] > 0, friction[:, 1], 1) / impratio**0.5
    normal, sideways = mu * residual[..., 0, :], friction * residual
    slip = vec.dot(sideways[..., 1:, :], sideways[..., 1:, :])
    slip = jnp.sqrt(jnp.maximum(slip, vec.TINY**2))
    separates, sticks = normal >= mu * slip, mu * normal + slip <= 0
    pressure = -stiffness * (normal - mu * slip) / (mu * (1 + mu**2))
    normal_force = jnp.where(sticks, -stiffness * residual[..., 0, :], pressure)
    gain = jnp.where(sticks, stiffness / mu**2, pressure / slip)
    return vec.choose(separates, 0, _join(normal_force, vec.scale(friction * sideways, -gain)))


def _join(normal: Array, sideways: Array) -> Array:
    return jnp.where(np.eye(sideways.shape[-2], 1, dtype=bool), normal[..., None, :], sideways)
