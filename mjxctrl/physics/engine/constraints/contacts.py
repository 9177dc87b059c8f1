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
from mjxctrl.physics.engine.math.arrays import collapse, concatenate, contract, numpy_for, pick
from mjxctrl.physics.engine.math.linalg import Symmetric
from mjxctrl.physics.engine.math.sparse_vectors import Vector, cross, dot
from mjxctrl.physics.engine.math.spatial import halves, linear_at
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth.dynamics import origins
from mjxctrl.physics.engine.types import Contacts, Motion
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import map_rows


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

    def add_hessian(self, hessian: Symmetric, residual: Array) -> Symmetric:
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
    dims = max(3, pairs.condim.max())
    margin, friction, solref, solimp = contact_parameters(m, pairs)
    friction = numpy_for(friction).maximum(friction, mujoco.mjMINMU)[:, [0, *range(dims - 1)]]
    has_axis = (np.arange(dims) > 0) & (np.arange(dims) < pairs.condim[:, None])
    friction = friction * has_axis[..., None]
    is_uniform = isinstance(friction, np.ndarray) and (friction == friction[0]).all()

    # A contact may join two trees, so every dof's motion is taken about one point.
    centre, subspace = motion.poses.sparse.subtree_com[:1], motion.velocities.motion_subspace
    offset = centre - origins(m, motion.poses, m.dof_bodyid)
    angular, linear = halves(subspace)[0], linear_at(offset, subspace)

    def build(
        pair: Array, dist: Array, pos: Array, frame: Array, filled: Array
    ) -> tuple[Array, Array, Array, Array | None]:
        # Each row is the power of a unit force along a contact axis against each dof's motion.
        axes = Vector.split(frame)
        moments = cross((Vector.split(pos) - centre)[:, None], axes)
        power = dot(moments[:, :, None], angular) + dot(axes[:, :, None], linear)
        if dims > 3:
            of_torques = dot(axes[:, : dims - 3, None], angular) + jnp.zeros((1, dims - 3, 1, 1))
            power = concatenate(materialize([power, of_torques]), 1)
        bodies = contact_bodies(m, pairs, pair)
        jacobian = _signs(m, bodies)[:, None] * power

        own = functools.partial(pick, index=pair)
        own_solref, own_solimp = ([own(x) for x in vec.parts(y)] for y in (solref, solimp))
        damping, spring, hardness = softness(m, dist - own(margin), own_solref, own_solimp)
        velocity = contract(jacobian, motion.state.qvel, -2)
        aref = -vec.scale(velocity, damping) - vec.scale(np.eye(dims, 1), spring)
        invweight = sum(pick(m.body_invweight0[:, 0], body) for body in bodies)
        stiffness = jnp.where(filled, hardness / jnp.maximum(invweight, vec.TINY), 0)
        return jacobian, aref, stiffness, None if is_uniform else own(friction)

    slots = contacts.pair, contacts.dist, contacts.pos, contacts.frame, contacts.filled
    jacobian, aref, stiffness, by_slot = map_rows(build, contacts.used, *slots)
    chex.assert_shape(jacobian, (len(contacts.dist), dims, m.nv, motion.state.lanes))
    is_elliptic = m.opt.cone == int(mujoco.mjtCone.mjCONE_ELLIPTIC)
    friction = friction[:1] if by_slot is None else by_slot
    rows = ContactRows(jacobian, aref, stiffness, friction, is_elliptic, m.opt.impratio)
    return Group(rows, contacts.used)


def contact_bodies(m: Model, pairs: Pairs, pair: Array) -> list[Array]:
    return [pick(m.geom_bodyid[geoms, None], pair) for geoms in (pairs.first, pairs.second)]


def _signs(m: Model, bodies: list[Array]) -> Array:
    """(K, nv, L): 1 for a dof that moves a contact's second body alone, and -1 for its first."""
    # Bodies are numbered depth first, so those that a dof moves are a range.
    start = m.dof_bodyid[:, None]
    end = start + m.tree.moves.sum(0)[:, None]
    first, second = ((start <= body[:, None]) & (body[:, None] < end) for body in bodies)
    return jnp.asarray(second, float) - jnp.asarray(first, float)
