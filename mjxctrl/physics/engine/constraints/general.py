"""Equalities, friction loss, and the limits of tendons and ball joints: few rows, built by MJX."""

import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxctrl.physics.engine.constraints.rows import respond
from mjxctrl.physics.engine.math import linalg
from mjxctrl.physics.engine.types import Array, Data, Model, contract, run_mjx
from mjxctrl.physics.transforms.fusion import materialize


class GeneralRows:
    """Rows whose force is linear in the residual, between two bounds."""

    def __init__(self, m: Model, d: Data):
        def assemble(model: mjx.Model, data: mjx.Data) -> mjx.Data:
            no_contacts = mjx.Contact(**dict.fromkeys(f.name for f in mjx.Contact.fields()))
            data = data.tree_replace({"_impl.contact": no_contacts.replace(dim=np.zeros(0, int))})
            return mjx.make_constraint(model.replace(jnt_limited=_limited_balls(m)), data)

        rows = Data(**vars(d))
        run_mjx(m, rows, assemble, "efc_J", "efc_D", "efc_aref", "efc_frictionloss")
        self.jacobian, self.stiffness, self.aref, self.loss = materialize(
            (rows.efc_J, rows.efc_D, rows.efc_aref, rows.efc_frictionloss)
        )
        kind = np.repeat(["equality", "friction", "limit"], counts(m))[:, None]
        self.is_friction = kind[:, 0] == "friction"
        self._low = jnp.where(kind == "equality", -jnp.inf, -self.loss)
        self._high = jnp.where(kind == "friction", self.loss, jnp.inf)

    def project(self, x: Array) -> Array:
        return contract(self.jacobian, x, -2)

    def force(self, residual: Array) -> Array:
        force = -self.stiffness * residual
        return jnp.where(
            force <= self._low, self._low, jnp.where(force >= self._high, self._high, force)
        )

    def add_to_newton_system(
        self, residual: Array, force: Array, hessian: Array
    ) -> tuple[Array, Array]:
        own, slope = respond(self, residual, jnp.ones_like(residual))
        weighted = materialize(self.jacobian * slope[:, None])
        return (
            force + contract(self.jacobian, own),
            hessian - linalg.outer_sum(self.jacobian, weighted),
        )


def counts(m: Model) -> tuple[int, int, int]:
    """The numbers of equality, friction and limit rows."""
    rows = {
        "EQUALITY": m.neq,
        "FRICTIONLOSS": np.count_nonzero(m.compiled.dof_frictionloss)
        + np.count_nonzero(m.compiled.tendon_frictionloss),
        "LIMIT": _limited_balls(m).sum() + m.tendon_limited.sum(),
    }
    equality, friction, limit = (0 if m.disables(x, "CONSTRAINT") else int(rows[x]) for x in rows)
    return equality, friction, limit


def _limited_balls(m: Model) -> np.ndarray:
    return m.jnt_limited.astype(bool) & m.tree.is_ball
