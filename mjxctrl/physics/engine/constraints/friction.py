"""Friction loss in joints. Each row acts on one dof, so the Jacobian is the identity."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.constraints.impedance import softness
from mjxctrl.physics.engine.constraints.rows import Group, bounded, slope
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.linalg import Solvable
from mjxctrl.physics.engine.model import Model, may_hold
from mjxctrl.physics.engine.types import State
from mjxctrl.physics.fields import Array

_DISABLE = mujoco.mjtDisableBit


class FrictionRows(NamedTuple):
    """One row a dof, whose force is at most its `loss`."""

    stiffness: Array
    aref: Array
    loss: Array

    def multiply(self, x: Array) -> Array:
        return x

    def multiply_transpose(self, force: Array) -> Array:
        return force

    def force(self, residual: Array) -> Array:
        return bounded(-self.stiffness * residual, -self.loss, self.loss)

    def add_hessian(self, hessian: Solvable, residual: Array) -> Solvable:
        return hessian.plus_diagonal(-slope(self, residual))


def friction_rows(m: Model, state: State) -> Group[FrictionRows] | None:
    if not has_friction(m, m.dof_frictionloss).any():
        return None
    damping, _, hardness = softness(
        m, np.zeros(1), vec.parts(m.dof_solref), vec.parts(m.dof_solimp)
    )
    stiffness = jnp.where(m.dof_frictionloss > 0, hardness / m.dof_invweight0, 0)
    return Group(FrictionRows(stiffness, -damping * state.qvel, m.dof_frictionloss))


def has_friction(m: Model, frictionloss: Array) -> np.ndarray:
    """Which dofs, or which tendons, may have any."""
    is_on = not m.disables(_DISABLE.mjDSBL_FRICTIONLOSS, _DISABLE.mjDSBL_CONSTRAINT)
    return may_hold(frictionloss > 0) & is_on
