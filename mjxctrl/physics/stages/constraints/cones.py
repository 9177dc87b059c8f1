"""Friction cones: a contact's force from its residual, both (K, dims, L) in the contact's frame.

`friction` is (K, dims - 1, L), and 0 on the axes beyond a contact's own condim. `stiffness` is that
of a frictionless contact, (K, L).
"""

import jax.numpy as jnp

from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.lanes import Array, concatenate, total


def pyramidal(residual: Array, stiffness: Array, friction: Array, impratio: float) -> Array:
    plus, minus = pyramid_edges(residual, stiffness, friction, impratio)
    return concatenate([total(plus + minus, 1)[:, None], friction * (plus - minus)], 1)


def pyramid_edges(
    residual: Array, stiffness: Array, friction: Array, impratio: float
) -> list[Array]:
    """The forces along each friction axis's two edges of the pyramid, which never pull."""
    slide = friction[:, :1]
    per_edge = jnp.where(
        slide > 0,
        (friction > 0) * impratio / jnp.maximum(2 * slide**2 * (1 + slide**2), vec.TINY),
        0.5 / friction.shape[1],  # Without friction all the edges are the normal.
    )
    normal, sideways = residual[:, :1], friction * residual[:, 1:]
    edges = normal + sideways, normal - sideways
    return [jnp.where(edge < 0, -stiffness[:, None] * per_edge * edge, 0) for edge in edges]


def elliptic(residual: Array, stiffness: Array, friction: Array, impratio: float) -> Array:
    """A contact separates, sticks, or slides with its force on the cone."""
    mu = jnp.where(friction[:, 0] > 0, friction[:, 0], 1) / impratio**0.5
    normal, sideways = mu * residual[:, 0], friction * residual[:, 1:]
    slip = jnp.sqrt(jnp.maximum(vec.dot(sideways, sideways), vec.TINY**2))
    separates, sticks = normal >= mu * slip, mu * normal + slip <= 0
    pressure = -stiffness * (normal - mu * slip) / (mu * (1 + mu**2))
    normal_force = jnp.where(sticks, -stiffness * residual[:, 0], pressure)
    grip = jnp.where(sticks, stiffness / mu**2, pressure / slip)
    force = concatenate([normal_force[:, None], vec.scale(friction * sideways, -grip)], 1)
    return vec.choose(separates, 0, force)
