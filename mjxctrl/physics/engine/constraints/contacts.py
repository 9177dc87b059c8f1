"""Constraint rows for the contacts in the slots."""

import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision.parameters import contact_parameters
from mjxctrl.physics.engine.constraints import cones
from mjxctrl.physics.engine.constraints.impedance import softness
from mjxctrl.physics.engine.constraints.rows import Group, linearize
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import collapse, contract, numpy_for, pick, total
from mjxctrl.physics.engine.math.linalg import Solvable
from mjxctrl.physics.engine.model import Model, may_be_nonzero
from mjxctrl.physics.engine.smooth.jacobians import at_contacts, contact_bodies
from mjxctrl.physics.engine.types import Contacts, Motion
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import map_rows

_ELLIPTIC = int(mujoco.mjtCone.mjCONE_ELLIPTIC)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ContactRows:
    """For each of K slots, a row for each axis of its frame: 3, or up to 6 with turning."""

    jacobian: Array  # (K, dims, nv, L)
    aref: Array
    stiffness: Array
    friction: Array
    is_elliptic: bool = dataclasses.field(metadata={"static": True})
    impratio: float = dataclasses.field(metadata={"static": True})

    def multiply(self, x: Array) -> Array:
        return contract(self.jacobian, x, -2)

    def multiply_transpose(self, force: Array) -> Array:
        return contract(collapse(self.jacobian), collapse(materialize(force)))

    def force(self, residual: Array) -> Array:
        cone = cones.elliptic if self.is_elliptic else cones.pyramidal
        return cone(residual, self.stiffness, self.friction, self.impratio)

    def add_hessian(self, hessian: Solvable, residual: Array) -> Solvable:
        axes = jnp.eye(residual.shape[1])[:, None, :, None]
        slopes = materialize(-linearize(self, *jnp.broadcast_arrays(residual, axes))[1])
        by_axis = jnp.swapaxes(self.jacobian, 0, 1)
        weighted = materialize(contract(slopes[:, :, :, None], by_axis[:, :, None]))
        return hessian.plus_outer(collapse(self.jacobian), collapse(weighted))

    def pyramid_bounds(self, residual: Array) -> Array:
        """The most friction on each axis that would leave the normal force as it is."""
        plus, minus = cones.pyramid_edges(residual, self.stiffness, self.friction, self.impratio)
        return self.friction * (plus + minus)


def contact_rows(m: Model, motion: Motion, pairs: Pairs, contacts: Contacts) -> Group[ContactRows]:
    dims, parameters = max(3, pairs.condim.max()), contact_parameters(m, pairs)
    friction = numpy_for(parameters.friction).maximum(parameters.friction, mujoco.mjMINMU)
    has_axis = (np.arange(dims) > 0) & (np.arange(dims) < pairs.condim[:, None])
    friction = friction[:, [0, *range(dims - 1)]] * has_axis[..., None]
    adheres, is_elliptic = may_be_nonzero(parameters.adhesion), m.opt.cone == _ELLIPTIC
    is_uniform = (
        isinstance(friction, np.ndarray) and (friction == friction[0]).all() and not adheres
    )

    def build(
        pair: Array, dist: Array, pos: Array, frame: Array, acts: Array
    ) -> tuple[Array, Array, Array, Array | None]:
        bodies, own = contact_bodies(m, pairs, pair), functools.partial(pick, index=pair)
        jacobian = at_contacts(m, motion, bodies, pos, frame, turning=dims - 3)
        depth, own_friction = dist - own(parameters.margin), own(friction)
        solref, solimp = (
            [own(x) for x in vec.parts(y)] for y in (parameters.solref, parameters.solimp)
        )
        damping, spring, hardness = softness(m, depth, solref, solimp)
        invweight = sum(pick(m.body_invweight0[:, 0], body) for body in bodies)
        stiffness = hardness / jnp.maximum(invweight, vec.TINY)

        damping, normal = damping[:, None], np.eye(dims, 1)
        if is_elliptic and may_be_nonzero(m.pair_solreffriction):
            sideways = softness(m, depth, vec.parts(own(parameters.solreffriction)), solimp)
            damping = jnp.where(normal, damping, sideways.damping[:, None])
        if may_be_nonzero(parameters.gap):  # Across it, only adhesion acts.
            acts = acts & ((depth < 0) | (own(parameters.adhesion) != 0))
        if adheres:  # This offsets the passive pull, unless the contact would part.
            own_friction = vec.choose(depth < 0, own_friction, 0)
            offset = jnp.divide(own(parameters.adhesion), stiffness)
            if not is_elliptic:
                offset /= 2 * total(cones.edge_stiffness(own_friction, m.opt.impratio)[:, 1:], 1)
            spring = spring - offset
        aref = -damping * contract(jacobian, motion.state.qvel, -2) - vec.scale(normal, spring)
        return jacobian, aref, jnp.where(acts, stiffness, 0), None if is_uniform else own_friction

    slots = contacts.pair, contacts.dist, contacts.pos, contacts.frame, contacts.filled
    jacobian, aref, stiffness, by_slot = map_rows(build, contacts.used, *slots, unread=1)
    chex.assert_shape(jacobian, (len(contacts.dist), dims, m.nv, motion.state.lanes))
    friction = friction[:1] if by_slot is None else by_slot
    rows = ContactRows(jacobian, aref, stiffness, friction, is_elliptic, m.opt.impratio)
    return Group(rows, contacts.used)
