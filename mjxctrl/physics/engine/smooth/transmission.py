"""The actuators' lengths and moment arms: C's mj_transmission."""

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import quaternions
from mjxctrl.physics.engine.math.arrays import add_up, by_kind, contract, sparse_product, total
from mjxctrl.physics.engine.math.sparse_vectors import Vector, dot
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth import jacobians
from mjxctrl.physics.engine.smooth.kinematics import site_quats
from mjxctrl.physics.engine.types import Contacts, Motion, Transmission, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs

_TRN = mujoco.mjtTrn
_SCALAR_JOINT = -1

Geometry = tuple[Array, Array]
"""Some actuators' lengths, (n, L), and moment arms, (n, nv, L)."""


@stage
def transmission(
    m: Model, motion: Motion, pairs: Pairs | None = None, contacts: Contacts | None = None
) -> Transmission:
    """Adhesion acts through the `contacts`, and without them has no moment arm."""
    if not m.nu:
        none = jnp.zeros((0, motion.state.lanes))
        return Transmission(none, none, np.zeros((0, m.nv, 1)))
    kinds = np.where(m.tree.driven_dofs.sum(0) == 1, _SCALAR_JOINT, m.actuator_trntype)

    def geometry(kind: int, ids: np.ndarray) -> Geometry:
        if kind == int(_TRN.mjTRN_BODY):
            return np.zeros((len(ids), 1)), _adhesion(m, motion, ids, pairs, contacts)
        return _GEOMETRY[kind](m, motion, ids)

    length, moment = by_kind(kinds, geometry)
    velocity = sparse_product(moment, m.tree.actuator_dofs, motion.state.qvel)
    blank = jnp.zeros((m.nu, motion.state.lanes))
    return Transmission(jnp.broadcast_to(length, blank.shape), velocity + blank, moment)


def joint_forces(m: Model, moment: Array, force: Array) -> Array:
    return sparse_product(moment.swapaxes(0, 1), m.tree.actuator_dofs.T, force)


def _scalar_joint(m: Model, motion: Motion, ids: np.ndarray) -> Geometry:
    joint, gear = m.actuator_trnid[ids, 0], m.actuator_gear[ids, 0]
    length = gear * motion.state.qpos[m.jnt_qposadr[joint]]
    return length, gear[:, None] * m.tree.actuator_dofs[ids, :, None]


def _ball_or_free_joint(m: Model, motion: Motion, ids: np.ndarray) -> Geometry:
    joint, gear = m.actuator_trnid[ids, 0], m.actuator_gear[ids]
    is_free = m.tree.is_free[joint]
    quat = motion.state.qpos[(m.jnt_qposadr[joint] + 3 * is_free)[:, None] + np.arange(4)]
    quat = quaternions.normalize(Vector.split(quat))
    axis = Vector.split(gear[np.arange(len(ids))[:, None], 3 * is_free[:, None] + np.arange(3)])
    if m.actuator_trntype[ids[0]] == int(_TRN.mjTRN_JOINTINPARENT):
        axis = quaternions.rotate(quaternions.conjugate(quat), axis)
    length = dot(quaternions.to_rotation_vector(quat), axis) * ~is_free[:, None]

    def placed(vectors: Array, start: np.ndarray) -> Array:
        dofs = np.eye(m.nv)[start[:, None] + np.arange(3), :, None]
        return add_up(x[:, None] * dofs[:, i] for i, x in enumerate(vec.parts(vectors)))

    start = m.jnt_dofadr[joint]
    turning = placed(axis.stack(len(ids), motion.state.lanes), start + 3 * is_free)
    sliding = placed(gear[:, :3] * is_free[:, None, None], start)
    return length + np.zeros((len(ids), 1)), turning + sliding


def _tendon(m: Model, motion: Motion, ids: np.ndarray) -> Geometry:
    tendon, gear = m.actuator_trnid[ids, 0], m.actuator_gear[ids, 0]
    return gear * motion.tendons.ten_length[tendon], gear[:, None] * motion.tendons.ten_J[tendon]


def _site(m: Model, motion: Motion, ids: np.ndarray) -> Geometry:
    """The gear is a force and a torque, in the frame of the reference site or else of the site."""
    poses, gear, (site, reference) = motion.poses, m.actuator_gear[ids], m.actuator_trnid[ids].T
    has_reference = reference >= 0
    reference = np.where(has_reference, reference, site)
    mat = poses.site_xmat[reference]
    force, torque = (Vector.split(vec.apply(mat, x)) for x in (gear[:, :3], gear[:, 3:]))
    moment = _on_sites(m, motion, site, force, torque)
    moment -= _on_sites(m, motion, reference, force, torque) * has_reference[:, None, None]

    shift = vec.unapply(mat, poses.site_xpos[site] - poses.site_xpos[reference])
    turn = quaternions.difference(site_quats(m, poses, site), site_quats(m, poses, reference))
    length = vec.dot(shift, gear[:, :3]) + dot(turn, Vector.split(gear[:, 3:]))
    return length * has_reference[:, None], moment * m.tree.actuator_dofs[ids, :, None]


def _slider_crank(m: Model, motion: Motion, ids: np.ndarray) -> Geometry:
    """A rod from the crank's site pushes a slider along the z axis of its own."""
    poses, gear, (crank, slider) = motion.poses, m.actuator_gear[ids, 0], m.actuator_trnid[ids].T
    axis = vec.column(poses.site_xmat[slider], 2)
    span = poses.site_xpos[crank] - poses.site_xpos[slider]
    along = vec.dot(span, axis)
    squared = along**2 + m.actuator_cranklength[ids] ** 2 - vec.dot(span, span)
    reaches = squared > 0
    root = jnp.sqrt(jnp.where(reaches, squared, 1))
    lean = reaches / root
    by_span = Vector.split(vec.scale(axis, 1 - lean * along) + vec.scale(span, lean))
    by_turn = Vector.split(vec.scale(vec.cross(axis, span), 1 - lean * along))
    moment = _on_sites(m, motion, crank, by_span, jacobians.NOTHING)
    moment += _on_sites(m, motion, slider, by_span * -1, by_turn)
    return gear * (along - reaches * root), gear[:, None] * moment


def _adhesion(
    m: Model, motion: Motion, ids: np.ndarray, pairs: Pairs | None, contacts: Contacts | None
) -> Array:
    """The force is shared equally among the contacts of the body, and pulls along their normals."""
    if not (pairs and contacts):
        return np.zeros((len(ids), m.nv, 1))
    first, second = bodies = jacobians.contact_bodies(m, pairs, contacts.pair)
    normal = jacobians.at_contacts(m, motion, bodies, contacts.pos, contacts.frame[:, :1])
    body = m.actuator_trnid[ids, :1]
    touches = contacts.filled[:, None] & ((first[:, None] == body) | (second[:, None] == body))
    share = touches / jnp.maximum(total(touches.astype(float)), 1)
    return -contract(share[:, :, None], normal)


def _on_sites(m: Model, motion: Motion, sites: np.ndarray, force: Vector, torque: Vector) -> Array:
    points = Vector.split(motion.poses.site_xpos[sites])
    return jacobians.at_points(m, motion, m.site_bodyid[sites], points, force, torque)


_GEOMETRY = {
    _SCALAR_JOINT: _scalar_joint,
    int(_TRN.mjTRN_JOINT): _ball_or_free_joint,
    int(_TRN.mjTRN_JOINTINPARENT): _ball_or_free_joint,
    int(_TRN.mjTRN_TENDON): _tendon,
    int(_TRN.mjTRN_SITE): _site,
    int(_TRN.mjTRN_SLIDERCRANK): _slider_crank,
}
