"""Constraint rows for the contacts in the slots."""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.stages import linalg
from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.collision.detection import Contacts
from mjxctrl.physics.stages.collision.pairs import Pairs, parameters
from mjxctrl.physics.stages.constraints import cones
from mjxctrl.physics.stages.constraints.rows import respond, soften
from mjxctrl.physics.stages.dynamics import origins
from mjxctrl.physics.stages.lanes import (
    Array,
    Data,
    Model,
    concatenate,
    contract,
    materialize,
    numpy_for,
    pick,
    stack,
)


class ContactRows:
    """For each of K slots, a row for each axis of its frame: 3, or up to 6 with turning."""

    def __init__(self, m: Model, d: Data, pairs: Pairs, contacts: Contacts):
        self.contacts, dims = contacts, max(3, pairs.condim.max())
        self.used = jnp.minimum(contacts.found.max(), len(contacts.dist))
        self.is_elliptic = m.opt.cone == int(mujoco.mjtCone.mjCONE_ELLIPTIC)
        self._impratio = m.opt.impratio
        pair_bodies = m.geom_bodyid[pairs.first], m.geom_bodyid[pairs.second]
        self.bodies = [pick(body[:, None], contacts.pair) for body in pair_bodies]
        self.jacobian = _jacobian(m, d, contacts, self.bodies, dims)  # (K, dims, nv, L)

        margin, friction, solref, solimp = parameters(m, pairs)
        friction = numpy_for(friction).maximum(friction, mujoco.mjMINMU)
        friction = (friction * (np.arange(1, 6) < pairs.condim[:, None])[..., None])[:, : dims - 1]
        invweight = sum(m.body_invweight0[body, 0] for body in pair_bodies)
        margin, friction, invweight = (
            pick(x, contacts.pair) for x in (margin, friction, invweight)
        )
        solref, solimp = ([pick(x, contacts.pair) for x in vec.parts(y)] for y in (solref, solimp))
        damping, spring, hardness = soften(m, contacts.dist - margin, solref, solimp)
        aref = -vec.scale(self.project(d.qvel), damping) - vec.scale(np.eye(dims, 1), spring)
        stiffness = jnp.where(contacts.filled, hardness / jnp.maximum(invweight, vec.TINY), 0)
        self.aref, self.stiffness = materialize((aref, stiffness))
        self.friction = friction if isinstance(friction, np.ndarray) else materialize(friction)

    def project(self, x: Array) -> Array:
        return materialize(contract(self.jacobian, x, -2))

    def force(self, residual: Array) -> Array:
        cone = cones.elliptic if self.is_elliptic else cones.pyramidal
        return cone(residual, self.stiffness, self.friction, self._impratio)

    def pyramid_bounds(self, residual: Array) -> Array:
        """The most friction on each axis that would leave the normal force as it is."""
        plus, minus = cones.pyramid_edges(residual, self.stiffness, self.friction, self._impratio)
        return self.friction * (plus + minus)

    def add_to_newton_system(
        self, residual: Array, force: Array, hessian: Array
    ) -> tuple[Array, Array]:
        axes = np.eye(residual.shape[1])[..., None]
        slopes = [respond(self, residual, axis + jnp.zeros_like(residual))[1] for axis in axes]
        own, slopes = materialize((self.force(residual), stack(slopes, 1)))

        def add_first(slots: int) -> tuple[Array, Array]:
            rows = self.jacobian[:slots]
            weighted = materialize(contract(slopes[:slots, :, :, None], rows[:, :, None], 1))
            rows, weighted, local = (
                jax.lax.collapse(x, 0, 2) for x in (rows, weighted, own[:slots])
            )
            return force + contract(rows, local), hessian - linalg.outer_sum(rows, weighted)

        # One sum for each size of slots in use. A loop over the slots would update the Hessian in
        # place, which jax 0.10 does not vectorise.
        sizes = np.unique(np.minimum(2 ** np.arange(1, 12), len(residual)))
        branches = [functools.partial(add_first, size) for size in sizes]
        return jax.lax.switch(jnp.sum(self.used > sizes), branches)


def _jacobian(m: Model, d: Data, contacts: Contacts, bodies: list[Array], dims: int) -> Array:
    """Each row is the power of a unit force along a contact axis against each dof's motion."""
    centre = d.subtree_com[0]
    turn, _ = vec.halves(d.cdof)
    motion = materialize(
        vec.spatial(turn, vec.linear_at(centre - origins(m, d, m.dof_bodyid), d.cdof))
    )
    forces = vec.spatial(
        vec.cross((contacts.pos - centre)[:, None], contacts.frame), contacts.frame
    )
    torques = vec.spatial(contacts.frame, jnp.zeros_like(contacts.frame))[:, : dims - 3]
    wrenches = materialize(concatenate([forces, torques], 1))

    # Bodies are numbered depth first, so those that a dof moves are a range.
    start = m.dof_bodyid[:, None]
    end = start + m.tree.moves.sum(0)[:, None]
    first, second = ((start <= body[:, None]) & (body[:, None] < end) for body in bodies)
    sign = materialize(jnp.asarray(second, float) - jnp.asarray(first, float))
    return materialize(sign[:, None] * vec.dot(wrenches[:, :, None], motion))
