"""Limits of hinges and slides. Each acts on one dof, so the Jacobian is diagonal."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco

from mjxctrl.physics.engine.constraints.impedance import softness
from mjxctrl.physics.engine.constraints.rows import Group, slope
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.linalg import Symmetric
from mjxctrl.physics.engine.model import Model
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

    def add_hessian(self, hessian: Symmetric, residual: Array) -> Symmetric:
        return hessian.plus_diagonal(-slope(self, residual))


def limit_rows(m: Model, state: State) -> Group[LimitRows] | None:
    is_limited = m.jnt_limited.astype(bool) & ~m.tree.has_quat
    if not is_limited.any() or m.disables(_DISABLE.mjDSBL_LIMIT, _DISABLE.mjDSBL_CONSTRAINT):
        return None
    joint = m.dof_jntid
    angle = state.qpos[m.jnt_qposadr[joint]]
    below, above = angle - m.jnt_range[joint, 0], m.jnt_range[joint, 1] - angle
    pos = jnp.minimum(below, above) - m.jnt_margin[joint]
    solref, solimp = vec.parts(m.jnt_solref[joint]), vec.parts(m.jnt_solimp[joint])
    damping, spring, hardness = softness(m, pos, solref, solimp)
    side = jnp.where(below < above, 1.0, -1.0)
    stiffness = jnp.where(is_limited[joint, None] & (pos < 0), hardness / m.dof_invweight0, 0)
    return Group(LimitRows(side, stiffness, -damping * side * state.qvel - spring))
