"""Poses from `qpos`: C's mj_kinematics and the centres of mass of mj_comPos."""

import jax
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import quaternions
from mjxctrl.physics.engine.math.arrays import contract, numpy_for, stack
from mjxctrl.physics.engine.math.quaternions import rotate
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Vector, apply, choose
from mjxctrl.physics.engine.math.tree_sums import over_subtrees
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import Poses, SparsePoses, State, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize


@stage
def kinematics(m: Model, state: State) -> Poses:
    links, bodies = m.tree.links, np.arange(m.nbody)
    pos, quat, anchor, axis = _relative_to_parents(m, state)
    pos, quat = _compose(links.parent, pos, quat)

    xpos, xquat = pos[links.of_body], quat[links.of_body]
    xmat = quaternions.to_matrix(xquat)
    parent = links.parent[links.of_joint]
    above = quat[parent]
    xanchor = pos[parent] + rotate(above, anchor[links.of_joint])
    xaxis = rotate(above, axis[links.of_joint])
    ipos, iquat = _snapped(m, bodies, m.body_sameframe, m.body_ipos, m.body_iquat)
    xipos = xpos + apply(xmat, Vector.split(ipos))
    subtree_com = choose(m.compiled.body_subtreemass < vec.TINY, xipos, subtree_mean(m, xipos))
    sparse = SparsePoses(xmat, xipos, xanchor, xaxis, subtree_com)

    def dense(vector: Vector, rows: int = m.nbody) -> Array:
        return vector.stack(rows, state.lanes)

    frames = dense(xpos), dense(Vector(x for row in xmat for x in row)).reshape(m.nbody, 3, 3, -1)
    geoms = _snapped(m, m.geom_bodyid, m.geom_sameframe, m.geom_pos, m.geom_quat)
    sites = _snapped(m, m.site_bodyid, m.site_sameframe, m.site_pos, m.site_quat)
    geom_xpos, geom_xmat = _attached(*frames, m.geom_bodyid, *geoms)
    site_xpos, site_xmat = _attached(*frames, m.site_bodyid, *sites)
    return Poses(
        xpos=frames[0],
        xquat=dense(xquat),
        xmat=frames[1],
        xipos=dense(xipos),
        ximat=_attached(*frames, bodies, ipos, iquat)[1],
        xanchor=dense(sparse.xanchor, m.njnt),
        xaxis=dense(sparse.xaxis, m.njnt),
        geom_xpos=geom_xpos,
        geom_xmat=geom_xmat,
        site_xpos=site_xpos,
        site_xmat=site_xmat,
        subtree_com=dense(sparse.subtree_com),
        sparse=sparse,
    )


def subtree_mean(m: Model, vectors: Vector) -> Vector:
    """The mass-weighted mean of one vector a body, over each body's subtree."""
    mass = numpy_for(m.body_subtreemass).maximum(m.body_subtreemass, vec.TINY)
    return over_subtrees(m, vectors * m.body_mass) * (1 / mass)


def inertial_quat(m: Model) -> Array:
    return _snapped(m, np.arange(m.nbody), m.body_sameframe, m.body_ipos, m.body_iquat)[1]


def site_quats(m: Model, poses: Poses, sites: np.ndarray) -> Vector:
    of_body = Vector.split(poses.xquat[m.site_bodyid[sites]])
    return quaternions.multiply(of_body, Vector.split(m.site_quat[sites]))


def _relative_to_parents(m: Model, state: State) -> tuple[Vector, Vector, Vector, Vector]:
    """Each link's position and orientation, and its joint's anchor and axis."""
    tree, links = m.tree, m.tree.links
    hinge, slide, free, has_quat = (
        links.has_joint & kind[links.joint]
        for kind in (tree.is_hinge, tree.is_slide, tree.is_free, tree.has_quat)
    )
    address = m.jnt_qposadr[links.joint]

    def stored(start: np.ndarray, count: int, where: np.ndarray) -> Vector:
        return Vector(state.qpos[start * where + i] for i in range(count))

    pos, quat = _body_offsets(m, state)
    # A free joint's qpos is its pose in the world, and the world stays put whatever is written.
    is_offset = links.is_first & ~free & (links.body > 0)
    identity = Vector([np.ones((len(free), 1)), ZERO, ZERO, ZERO])
    pos, quat = pos[links.body] * is_offset[:, None], choose(is_offset, quat[links.body], identity)
    if free.any():
        pos = choose(free, stored(address, 3, free), pos)

    pivot = Vector.split(m.jnt_pos[links.joint]) * links.has_joint[:, None]
    own_axis = Vector.split(m.jnt_axis[links.joint]) * links.has_joint[:, None]
    anchor, axis = pos + rotate(quat, pivot), rotate(quat, own_axis)
    displacement = (state.qpos - m.qpos0)[address]
    rotation = identity
    if hinge.any():
        rotation = quaternions.from_axis_angle(
            own_axis * hinge[:, None], displacement * hinge[:, None]
        )
    if has_quat.any():
        rotation = choose(
            has_quat, quaternions.normalize(stored(address + 3 * free, 4, has_quat)), rotation
        )
    quat = quaternions.multiply(quat, rotation)
    return anchor - rotate(quat, pivot) + axis * slide[:, None] * displacement, quat, anchor, axis


def _body_offsets(m: Model, state: State) -> tuple[Vector, Vector]:
    pos, quat = Vector.split(m.body_pos), Vector.split(m.body_quat)
    if not m.nmocap:
        return pos, quat
    is_mocap, mocap_quat = (
        m.body_mocapid >= 0,
        quaternions.normalize(Vector.split(state.mocap_quat)),
    )
    return (
        choose(is_mocap, Vector.split(state.mocap_pos)[m.body_mocapid], pos),
        choose(is_mocap, mocap_quat[m.body_mocapid], quat),
    )


def _compose(parent: np.ndarray, pos: Vector, quat: Vector) -> tuple[Vector, Vector]:
    """World poses from poses relative to `parent`. Each round doubles the links a pose spans."""

    def extend(pose: tuple[Vector, Vector], parent: Array) -> tuple[tuple[Vector, Vector], None]:
        pos, quat = pose
        above = quat[parent]
        return materialize(
            (pos[parent] + rotate(above, pos), quaternions.multiply(above, quat))
        ), None

    rounds = []
    while parent.any():
        rounds.append(parent)
        parent = parent[parent]
    pose = pos, quat
    while rounds and not all(isinstance(x, jax.Array) for x in jax.tree.leaves(pose)):
        pose, _ = extend(pose, rounds.pop(0))
    # Once nothing is left to fold, a loop is compiled only once.
    return jax.lax.scan(extend, pose, np.array(rounds, np.uint32))[0] if rounds else pose


def _snapped(
    m: Model, body: np.ndarray, sameframe: np.ndarray, pos: Array, quat: Array
) -> tuple[Array, Array]:
    """C takes an offset within 1e-6 of its body's frame, or inertial frame, to be that frame."""
    if numpy_for(pos, quat, m.body_ipos, m.body_iquat) is not np:
        return pos, quat  # Overriding one of these turns C's shortcut off.
    ipos, iquat, kind = m.body_ipos[body], m.body_iquat[body], sameframe[:, None, None]
    identity = np.eye(4, 1)
    # By mjtSameFrame: nothing, the body's frame, the inertial frame, and each one's rotation alone.
    return (
        np.choose(kind, [pos, 0, ipos, pos, pos]),
        np.choose(kind, [quat, identity, iquat, identity, iquat]),
    )


def _attached(
    xpos: Array, xmat: Array, body: np.ndarray, pos: Array, quat: Array
) -> tuple[Array, Array]:
    """The world poses of frames that are fixed in these bodies."""
    xmat, nothing = xmat[body], np.zeros((len(body), 1))
    if not len(body):
        return xpos[body], xmat
    rows = quaternions.to_matrix(Vector.split(quat))
    mat = stack((stack((nothing + x for x in row), 1) for row in rows), 1)
    rotated = contract(xmat[:, :, :, None], mat[:, None], 2)
    return xpos[body] + vec.apply(xmat, pos), rotated
