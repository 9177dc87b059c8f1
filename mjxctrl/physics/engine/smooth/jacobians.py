"""Rows of Jacobians. Each is the power of a force and a torque against each dof's motion."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import concatenate, pick
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Vector, cross, dot
from mjxctrl.physics.engine.math.spatial import force_at, halves, linear_at
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth.dynamics import origins
from mjxctrl.physics.engine.types import Motion
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.transforms.fusion import materialize

NOTHING = Vector([ZERO] * 3)


def at_points(
    m: Model, motion: Motion, bodies: np.ndarray, points: Vector, force: Vector, torque: Vector
) -> Array:
    """(n, nv, L), for one force and torque on each of n bodies."""
    wrench = force_at(points - origins(m, motion.poses, bodies), force, torque)
    power = dot(wrench[:, None], motion.velocities.motion_subspace)
    return (power + jnp.zeros(motion.state.lanes)) * m.tree.moves[bodies, :, None]


def at_contacts(
    m: Model, motion: Motion, bodies: Sequence[Array], pos: Array, frame: Array, turning: int = 0
) -> Array:
    """(K, axes, nv, L): for a force along each axis of `frame`, and a torque about `turning`."""
    # A contact may join two trees, so every dof's motion is taken about one point.
    centre, subspace = motion.poses.sparse.subtree_com[:1], motion.velocities.motion_subspace
    offset = centre - origins(m, motion.poses, m.dof_bodyid)
    angular, linear = halves(subspace)[0], linear_at(offset, subspace)

    axes = Vector.split(frame)
    moments = cross((Vector.split(pos) - centre)[:, None], axes)
    power = dot(moments[:, :, None], angular) + dot(axes[:, :, None], linear)
    if turning:
        of_torques = dot(axes[:, :turning, None], angular) + jnp.zeros((1, turning, 1, 1))
        power = concatenate(materialize([power, of_torques]), 1)
    return _signs(m, bodies)[:, None] * power


def contact_bodies(m: Model, pairs: Pairs, pair: Array) -> list[Array]:
    return [pick(m.geom_bodyid[geoms, None], pair) for geoms in (pairs.first, pairs.second)]


def point_acceleration(
    m: Model, motion: Motion, cacc: Vector, bodies: np.ndarray, points: Vector
) -> Vector:
    """Of points that are fixed in these bodies, given all bodies' spatial accelerations."""
    offset, velocity = points - origins(m, motion.poses, bodies), motion.velocities.of_body[bodies]
    return linear_at(offset, cacc[bodies]) + cross(halves(velocity)[0], linear_at(offset, velocity))


def _signs(m: Model, bodies: Sequence[Array]) -> Array:
    """(K, nv, L): 1 for a dof that moves a contact's second body alone, and -1 for its first."""
    # Bodies are numbered depth first, so those that a dof moves are a range.
    start = m.dof_bodyid[:, None]
    end = start + m.tree.moves.sum(0)[:, None]
    first, second = ((start <= body[:, None]) & (body[:, None] < end) for body in bodies)
    return jnp.asarray(second, float) - jnp.asarray(first, float)
