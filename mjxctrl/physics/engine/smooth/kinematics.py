"""Poses from `qpos`: C's mj_kinematics and the centres of mass of mj_comPos."""

from typing import NamedTuple

import jax
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import sparse_vectors, tree_sums
from mjxctrl.physics.engine.math.sparse_vectors import (
    ZERO,
    Matrix,
    Vector,
    choose,
    quat_product,
    rotate,
)
from mjxctrl.physics.engine.types import Array, Data, Model, contract, numpy_for, stack
from mjxctrl.physics.transforms.fusion import materialize


class Frames(NamedTuple):
    """The poses that the dynamics need, as components."""

    xmat: Matrix
    xipos: Vector
    xanchor: Vector
    xaxis: Vector
    subtree_com: Vector


def kinematics(m: Model, d: Data) -> None:
    links, lanes = m.tree.links, d.qpos.shape[-1]
    pos, quat, anchor, axis = _relative_to_parents(m, d)
    pos, quat = _compose(links.parent, pos, quat)

    xpos, xquat = materialize((pos[links.of_body], quat[links.of_body]))
    xmat = materialize(sparse_vectors.quat_to_matrix(xquat))
    before = links.parent[links.of_joint]
    turned = materialize(quat[before])
    xanchor = pos[before] + rotate(turned, anchor[links.of_joint])
    xaxis = rotate(turned, axis[links.of_joint])
    bodies = np.arange(m.nbody)
    ipos, iquat = _snapped(m, bodies, m.body_sameframe, m.body_ipos, m.body_iquat)
    xipos = materialize(xpos + sparse_vectors.apply(xmat, Vector.split(ipos)))
    subtree_com = choose(m.compiled.body_subtreemass < vec.TINY, xipos, subtree_mean(m, xipos))
    d.frames = frames = materialize(Frames(xmat, xipos, xanchor, xaxis, subtree_com))

    d.xpos, d.xquat, d.xipos, d.subtree_com = (
        x.stack(m.nbody, lanes) for x in (xpos, xquat, xipos, frames.subtree_com)
    )
    d.xanchor, d.xaxis = frames.xanchor.stack(m.njnt, lanes), frames.xaxis.stack(m.njnt, lanes)
    d.xmat = Vector(x for row in xmat for x in row).stack(m.nbody, lanes).reshape(-1, 3, 3, lanes)
    geoms = _snapped(m, m.geom_bodyid, m.geom_sameframe, m.geom_pos, m.geom_quat)
    sites = _snapped(m, m.site_bodyid, m.site_sameframe, m.site_pos, m.site_quat)
    _, d.ximat = _attached(d, bodies, ipos, iquat)
    d.geom_xpos, d.geom_xmat = _attached(d, m.geom_bodyid, *geoms)
    d.site_xpos, d.site_xmat = _attached(d, m.site_bodyid, *sites)


def subtree_mean(m: Model, vectors: Vector) -> Vector:
    """The mass-weighted mean of one vector a body, over each body's subtree."""
    mass = numpy_for(m.body_subtreemass).maximum(m.body_subtreemass, vec.TINY)
    return tree_sums.over_subtrees(m, vectors * m.body_mass) * (1 / mass)


def inertial_quat(m: Model) -> Array:
    return _snapped(m, np.arange(m.nbody), m.body_sameframe, m.body_ipos, m.body_iquat)[1]


def _relative_to_parents(m: Model, d: Data) -> tuple[Vector, Vector, Vector, Vector]:
    """Each link's position and orientation, and its joint's anchor and axis."""
    tree, links = m.tree, m.tree.links
    hinge, slide, free, has_quat = (
        links.has_joint & kind[links.joint]
        for kind in (tree.is_hinge, tree.is_slide, tree.is_free, tree.has_quat)
    )
    address = m.jnt_qposadr[links.joint]

    def stored(start: np.ndarray, count: int, where: np.ndarray) -> Vector:
        return Vector(d.qpos[start * where + i] for i in range(count))

    pos, quat = _body_offsets(m, d)
    is_offset = links.is_first & ~free  # A free joint's qpos is its pose in the world.
    unturned = Vector([np.ones((len(free), 1)), ZERO, ZERO, ZERO])
    pos, quat = pos[links.body] * is_offset[:, None], choose(is_offset, quat[links.body], unturned)
    if free.any():
        pos = choose(free, stored(address, 3, free), pos)

    pivot = Vector.split(m.jnt_pos[links.joint]) * links.has_joint[:, None]
    own_axis = Vector.split(m.jnt_axis[links.joint]) * links.has_joint[:, None]
    anchor, axis = pos + rotate(quat, pivot), rotate(quat, own_axis)
    travel = materialize((d.qpos - m.qpos0)[address])
    turn = unturned
    if hinge.any():
        turn = sparse_vectors.quat_about(own_axis * hinge[:, None], travel * hinge[:, None])
    if has_quat.any():
        turn = choose(
            has_quat, sparse_vectors.unit_quat(stored(address + 3 * free, 4, has_quat)), turn
        )
    quat = materialize(quat_product(quat, materialize(turn)))
    return anchor - rotate(quat, pivot) + axis * slide[:, None] * travel, quat, anchor, axis


def _body_offsets(m: Model, d: Data) -> tuple[Vector, Vector]:
    pos, quat = Vector.split(m.body_pos), Vector.split(m.body_quat)
    if not m.nmocap:
        return pos, quat
    is_mocap, mocap_quat = m.body_mocapid >= 0, sparse_vectors.unit_quat(Vector.split(d.mocap_quat))
    return (
        choose(is_mocap, Vector.split(d.mocap_pos)[m.body_mocapid], pos),
        choose(is_mocap, mocap_quat[m.body_mocapid], quat),
    )


def _compose(parent: np.ndarray, pos: Vector, quat: Vector) -> tuple[Vector, Vector]:
    """World poses from poses relative to `parent`. Each round doubles the links a pose spans."""

    def extend(pose: tuple[Vector, Vector], parent: Array) -> tuple[tuple[Vector, Vector], None]:
        pos, quat = pose
        above = materialize(quat[parent])
        return materialize((pos[parent] + rotate(above, pos), quat_product(above, quat))), None

    rounds = []
    while parent.any():
        rounds.append(parent)
        parent = parent[parent]
    pose = materialize((pos, quat))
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


def _attached(d: Data, body: np.ndarray, pos: Array, quat: Array) -> tuple[Array, Array]:
    """The world poses of frames that are fixed in these bodies."""
    xmat, nothing = materialize(d.xmat[body]), np.zeros((len(body), 1))
    if not len(body):
        return d.xpos[body], xmat
    rows = sparse_vectors.quat_to_matrix(Vector.split(quat))
    mat = stack((stack((nothing + x for x in row), 1) for row in rows), 1)
    turned = contract(xmat[:, :, :, None], mat[:, None], 2)
    return materialize((d.xpos[body] + vec.apply(xmat, pos), turned))
