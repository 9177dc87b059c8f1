"""The broad phase: a cheap lower bound on the distance of each pair."""

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.collision import capsules
from mjxctrl.physics.stages.lanes import Array, Data, Model, materialize

_GEOM = mujoco.mjtGeom
_SLACK = 1e-4  # Metres. Covers the rounding of the bound.


def least_distance(m: Model, d: Data, first: np.ndarray, second: np.ndarray) -> Array:
    """The distance between capsules that enclose the geoms. The first may be planes instead."""
    axis, half, radius = _enclosing_capsules(m, d)
    a, b, gap = materialize((axis[first], axis[second], d.geom_xpos[second] - d.geom_xpos[first]))
    if m.geom_type[first[0]] == int(_GEOM.mjGEOM_PLANE):
        return vec.dot(gap, a) - jnp.abs(vec.dot(b, a)) * half[second] - radius[second] - _SLACK
    guess = capsules.nearest_on_line(a, b, gap)
    on_a, on_b = capsules.clamp_to_segments(guess, a, half[first], b, half[second], gap)
    between = [
        g + y * on_b - x * on_a for g, x, y in zip(*map(vec.parts, (gap, a, b)), strict=True)
    ]
    return jnp.sqrt(sum(x * x for x in between)) - radius[first] - radius[second] - _SLACK


def _enclosing_capsules(m: Model, d: Data) -> tuple[Array, Array, Array]:
    """The axis, half length and radius for each geom."""
    is_long = np.isin(m.geom_type, [int(_GEOM.mjGEOM_CAPSULE), int(_GEOM.mjGEOM_CYLINDER)])[:, None]
    half = m.geom_size[:, 1] * is_long
    radius = m.geom_size[:, 0] * is_long + m.geom_rbound * ~is_long
    return vec.column(d.geom_xmat, 2), half, radius
