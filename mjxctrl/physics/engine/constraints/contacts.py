"""Constraint rows for the contacts in the slots."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision.detection import Contacts
from mjxctrl.physics.engine.constraints import cones
from mjxctrl.physics.engine.constraints.rows import respond, soften
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import linalg, sparse_vectors
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.engine.smooth import dynamics
from mjxctrl.physics.engine.types import Array, Data, Model, concatenate, contract, numpy_for, pick
from mjxctrl.physics.model.pairs import Pairs, parameters
from mjxctrl.physics.transforms.fusion import map_rows, materialize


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

    def project(self, x: Array) -> Array:
        return contract(self.jacobian, x, -2)

    def force(self, residual: Array) -> Array:
        cone = cones.elliptic if self.is_elliptic else cones.pyramidal
        return cone(residual, self.stiffness, self.friction, self.impratio)

    def pyramid_bounds(self, residual: Array) -> Array:
        """The most friction on each axis that would leave the normal force as it is."""
        plus, minus = cones.pyramid_edges(residual, self.stiffness, self.friction, self.impratio)
        return self.friction * (plus + minus)

    def add_to_newton_system(
        self, residual: Array, force: Array, hessian: Array
    ) -> tuple[Array, Array]:
        dims = residual.shape[1]
        along_each_axis = jnp.broadcast_arrays(residual, jnp.eye(dims)[:, None, :, None])
        own, slopes = materialize((self.force(residual), respond(self, *along_each_axis)[1]))
        jacobian = materialize(self.jacobian)  # Else the Hessian's update is not vectorised.
        by_axis = jnp.swapaxes(jacobian, 0, 1)
        weighted = materialize(contract(slopes[:, :, :, None], by_axis[:, :, None]))
        rows, weighted, own = (jax.lax.collapse(x, 0, 2) for x in (jacobian, weighted, own))
        return force + contract(rows, own), hessian - linalg.outer_sum(rows, weighted)


def contact_rows(m: Model, d: Data, pairs: Pairs, contacts: Contacts) -> ContactRows:
    dims = max(3, pairs.condim.max())
    margin, friction, solref, solimp = parameters(m, pairs)
    friction = numpy_for(friction).maximum(friction, mujoco.mjMINMU)[:, [0, *range(dims - 1)]]
    friction = (
        friction * ((np.arange(dims) > 0) & (np.arange(dims) < pairs.condim[:, None]))[..., None]
    )
    is_uniform = isinstance(friction, np.ndarray) and (friction == friction[0]).all()

    centre = d.frames.subtree_com[:1]
    turn, shift = dynamics.halves(d.dof_motion)
    offset = centre - dynamics.origins(m, d, m.dof_bodyid)
    shift = materialize(shift + sparse_vectors.cross(turn, offset))

    def build(
        pair: Array, dist: Array, pos: Array, frame: Array, filled: Array
    ) -> tuple[Array, ...]:
        # Each row is the power of a unit force along a contact axis against each dof's motion.
        axes = Vector.split(frame)
        moments = materialize(sparse_vectors.cross((Vector.split(pos) - centre)[:, None], axes))
        power = sparse_vectors.dot(moments[:, :, None], turn) + sparse_vectors.dot(
            axes[:, :, None], shift
        )
        if dims > 3:
            twist = sparse_vectors.dot(axes[:, : dims - 3, None], turn) + jnp.zeros(
                (1, dims - 3, 1, 1)
            )
            power = concatenate(materialize([power, twist]), 1)
        bodies = materialize(touching_bodies(m, pairs, pair))
        jacobian = materialize(_sides(m, bodies)[:, None] * power)

        def own(table: Array) -> Array:
            return materialize(pick(table, pair))

        softness = ([own(x) for x in vec.parts(y)] for y in (solref, solimp))
        damping, spring, hardness = soften(m, dist - own(margin), *softness)
        velocity = contract(jacobian, d.qvel, -2)
        aref = -vec.scale(velocity, materialize(damping)) - vec.scale(
            np.eye(dims, 1), materialize(spring)
        )
        invweight = materialize(sum(pick(m.body_invweight0[:, 0], body) for body in bodies))
        stiffness = jnp.where(filled, hardness / jnp.maximum(invweight, vec.TINY), 0)
        return jacobian, aref, stiffness, None if is_uniform else own(friction)

    jacobian, aref, stiffness, by_slot = map_rows(
        build,
        contacts.used,
        contacts.pair,
        contacts.dist,
        contacts.pos,
        contacts.frame,
        contacts.filled,
    )
    is_elliptic = m.opt.cone == int(mujoco.mjtCone.mjCONE_ELLIPTIC)
    friction = friction[:1] if is_uniform else by_slot
    return ContactRows(jacobian, aref, stiffness, friction, is_elliptic, m.opt.impratio)


def touching_bodies(m: Model, pairs: Pairs, pair: Array) -> list[Array]:
    return [pick(m.geom_bodyid[geoms, None], pair) for geoms in (pairs.first, pairs.second)]


def _sides(m: Model, bodies: list[Array]) -> Array:
    """(K, nv, L): 1 for a dof that moves a contact's second body alone, and -1 for its first."""
    # Bodies are numbered depth first, so those that a dof moves are a range.
    start = m.dof_bodyid[:, None]
    end = start + m.tree.moves.sum(0)[:, None]
    first, second = ((start <= body[:, None]) & (body[:, None] < end) for body in bodies)
    return materialize(jnp.asarray(second, float) - jnp.asarray(first, float))
