"""Limits of hinges and slides. Each acts on one dof, so it needs no Jacobian."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.constraints.rows import respond, soften
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.types import Array, Data, Model
from mjxctrl.physics.transforms.fusion import materialize


class JointLimits:
    """One row a dof, with no stiffness where the dof is within its range or has none."""

    def __init__(self, m: Model, d: Data):
        joint = m.dof_jntid
        angle = d.qpos[m.jnt_qposadr[joint]]
        below, above = angle - m.jnt_range[joint, 0], m.jnt_range[joint, 1] - angle
        pos = jnp.minimum(below, above) - m.jnt_margin[joint]
        solref, solimp = vec.parts(m.jnt_solref[joint]), vec.parts(m.jnt_solimp[joint])
        damping, spring, hardness = soften(m, pos, solref, solimp)
        reached = limited(m)[joint, None] & (pos < 0)
        side = jnp.where(below < above, 1.0, -1.0)
        self._side, self.stiffness, self.aref = materialize(
            (
                side,
                jnp.where(reached, hardness / m.dof_invweight0, 0),
                -damping * side * d.qvel - spring,
            )
        )

    def project(self, x: Array) -> Array:
        return self._side * x

    def force(self, residual: Array) -> Array:
        return jnp.where(residual < 0, -self.stiffness * residual, 0)

    def add_to_newton_system(
        self, residual: Array, force: Array, hessian: Array
    ) -> tuple[Array, Array]:
        own, slope = respond(self, residual, jnp.ones_like(residual))
        return force + self._side * own, hessian - np.eye(len(force))[..., None] * slope


def limited(m: Model) -> np.ndarray:
    """The joints that have such a row."""
    enabled = not m.disables("LIMIT", "CONSTRAINT")
    return m.jnt_limited.astype(bool) & ~m.tree.has_quat & enabled
