"""Equalities, friction loss, and the limits of tendons and ball joints: few rows, built by MJX."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.engine.constraints.rows import Group, slope
from mjxctrl.physics.engine.math.arrays import contract
from mjxctrl.physics.engine.math.linalg import Symmetric
from mjxctrl.physics.engine.mjx_stages import run_mjx
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import Motion, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

_DISABLE = mujoco.mjtDisableBit


class GeneralRows(NamedTuple):
    """Rows whose force is linear in the residual, between two bounds."""

    jacobian: Array  # (rows, nv, L)
    stiffness: Array
    aref: Array
    low: Array
    high: Array

    def multiply(self, x: Array) -> Array:
        return contract(self.jacobian, x, -2)

    def multiply_transpose(self, force: Array) -> Array:
        return contract(self.jacobian, force)

    def force(self, residual: Array) -> Array:
        force = -self.stiffness * residual
        return jnp.where(
            force <= self.low, self.low, jnp.where(force >= self.high, self.high, force)
        )

    def add_hessian(self, hessian: Symmetric, residual: Array) -> Symmetric:
        weighted = materialize(self.jacobian * -slope(self, residual)[:, None])
        return hessian.plus_outer(self.jacobian, weighted)


@stage
def general_rows(m: Model, motion: Motion) -> Group[GeneralRows] | None:
    def assemble(model: mjx.Model, data: mjx.Data) -> mjx.Data:
        no_contacts = mjx.Contact(**dict.fromkeys(f.name for f in mjx.Contact.fields()))
        data = data.tree_replace({"_impl.contact": no_contacts.replace(dim=np.zeros(0, int))})
        return mjx.make_constraint(model.replace(jnt_limited=_limited_balls(m)), data)

    if not len(kind := row_kinds(m)[:, None]):
        return None
    jacobian, stiffness, aref, loss = materialize(
        run_mjx(m, assemble, (motion,), "efc_J", "efc_D", "efc_aref", "efc_frictionloss")
    )
    low = jnp.where(kind == "equality", -jnp.inf, -loss)
    high = jnp.where(kind == "friction", loss, jnp.inf)
    return Group(GeneralRows(jacobian, stiffness, aref, low, high))


def row_kinds(m: Model) -> np.ndarray:
    """For each row: "equality", "friction" or "limit"."""
    friction = np.append(m.compiled.dof_frictionloss, m.compiled.tendon_frictionloss)
    rows = {
        _DISABLE.mjDSBL_EQUALITY: m.neq,
        _DISABLE.mjDSBL_FRICTIONLOSS: np.count_nonzero(friction),
        _DISABLE.mjDSBL_LIMIT: _limited_balls(m).sum() + m.tendon_limited.sum(),
    }
    counts = [0 if m.disables(x, _DISABLE.mjDSBL_CONSTRAINT) else int(rows[x]) for x in rows]
    return np.repeat(["equality", "friction", "limit"], counts)


def _limited_balls(m: Model) -> np.ndarray:
    return m.jnt_limited.astype(bool) & m.tree.is_ball
