"""Limits of hinges and slides. Each acts on one dof, so the Jacobian is diagonal."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.constraints.impedance import softness
from mjxctrl.physics.engine.constraints.rows import Group, slope
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.linalg import Solvable
from mjxctrl.physics.engine.model import Model, may_hold
from mjxctrl.physics.engine.types import State
from mjxctrl.physics.fields import Array

_DISABLE = mujoco.mjtDisableBit


class LimitRows(NamedTuple):
    """One row a dof, with no stiffness where the dof is within its range or has none."""

    side: Array  # The Jacobian's diagonal: 1 at the lower limit, and -1 at the upper.
    stiffness: Array
    aref: Array

    def multiply(self, x: Array) -> Array:
        return self.side * x

    def multiply_transpose(self, force: Array) -> Array:
        return self.side * force

    def force(self, residual: Array) -> Array:
        return jnp.where(residual < 0, -self.stiffness * residual, 0)

    def add_hessian(self, hessian: Solvable, residual: Array) -> Solvable:
        return hessian.plus_diagonal(-slope(self, residual))


def limit_rows(m: Model, state: State) -> list[Group[LimitRows]]:
    joint = m.dof_jntid
    if not (limited := (is_limited(m, m.jnt_limited) & ~m.tree.has_quat)[joint]).any():
        return []
    solref, solimp = vec.parts(m.jnt_solref[joint]), vec.parts(m.jnt_solimp[joint])

    def rows(side: Array, pos: Array) -> LimitRows:
        damping, spring, hardness = softness(m, pos, solref, solimp)
        stiffness = jnp.where(limited[:, None] & (pos < 0), hardness / m.dof_invweight0, 0)
        return LimitRows(side, stiffness, -damping * side * state.qvel - spring)

    angle, margin = state.qpos[m.jnt_qposadr[joint]], m.jnt_margin[joint] * limited[:, None]
    return [Group(rows(*x)) for x in distances(angle, m.jnt_range[joint], margin)]


def is_limited(m: Model, flags: np.ndarray) -> np.ndarray:
    return flags.astype(bool) & (not m.disables(_DISABLE.mjDSBL_LIMIT, _DISABLE.mjDSBL_CONSTRAINT))


def distances(x: Array, limits: Array, margin: Array) -> list[tuple[Array, Array]]:
    """The side of the nearer limit, and the distance to its margin.

    Those of the further limit follow, if the two margins may overlap.
    """
    low, high = vec.parts(limits)
    below, above = x - low - margin, high - x - margin
    side = jnp.where(below < above, 1.0, -1.0)
    nearer, further = (side, jnp.minimum(below, above)), (-side, jnp.maximum(below, above))
    return [nearer, further] if may_hold(high - low < 2 * margin).any() else [nearer]
