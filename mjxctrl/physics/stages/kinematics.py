"""Poses from `qpos`: C's mj_kinematics and the centres of mass of mj_comPos."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.lanes import (
    Array,
    Data,
    Model,
    combine,
    concatenate,
    materialize,
    numpy_for,
)


def kinematics(m: Model, d: Data) -> None:
    # The tree is made of links: each body's fixed offset, then each of its joints.
    joint_link = m.nbody + np.arange(m.njnt)
    last_link = np.where(m.body_jntnum, m.nbody + m.body_jntadr + m.body_jntnum - 1, range(m.nbody))
    is_first_joint = m.body_jntadr[m.jnt_bodyid] == np.arange(m.njnt)
    before_joint = np.where(is_first_joint, m.jnt_bodyid, joint_link - 1)
    before_joint[m.tree.is_free] = 0  # A free joint's qpos is its pose in the world.

    local = map(concatenate, zip(_body_offsets(m, d), _joint_motions(m, d), strict=True))
    pos, quat = _compose(np.append(last_link[m.body_parentid], before_joint), *local)

    d.xpos, d.xquat = pos[last_link], quat[last_link]
    d.xmat = materialize(vec.quat_to_matrix(d.xquat))
    anchor_link = np.where(m.tree.is_free, joint_link, before_joint)
    d.xanchor = pos[anchor_link] + vec.rotate(quat[anchor_link], m.jnt_pos)
    d.xaxis = vec.rotate(quat[before_joint], m.jnt_axis)
    bodies = np.arange(m.nbody)
    inertia = _snapped(m, bodies, m.body_sameframe, m.body_ipos, m.body_iquat)
    geoms = _snapped(m, m.geom_bodyid, m.geom_sameframe, m.geom_pos, m.geom_quat)
    sites = _snapped(m, m.site_bodyid, m.site_sameframe, m.site_pos, m.site_quat)
    d.xipos, d.ximat = _attached(d, bodies, *inertia)
    d.geom_xpos, d.geom_xmat = _attached(d, m.geom_bodyid, *geoms)
    d.site_xpos, d.site_xmat = _attached(d, m.site_bodyid, *sites)
    massless = m.body_subtreemass < vec.TINY
    d.subtree_com = materialize(vec.choose(massless, d.xipos, subtree_mean(m, d.xipos)))


def subtree_mean(m: Model, vectors: Array) -> Array:
    """The mass-weighted mean of one vector a body, over each body's subtree."""
    weighted = combine(m.tree.subtree, vec.scale(vectors, m.body_mass))
    return vec.scale(weighted, 1 / jnp.maximum(m.body_subtreemass, vec.TINY))


def _body_offsets(m: Model, d: Data) -> tuple[Array, Array]:
    if not m.nmocap:
        return m.body_pos, m.body_quat
    is_mocap = (m.body_mocapid >= 0)[:, None]
    mocap_quat = vec.unit(d.mocap_quat)
    return (
        vec.choose(is_mocap, d.mocap_pos[m.body_mocapid], m.body_pos),
        vec.choose(is_mocap, mocap_quat[m.body_mocapid], m.body_quat),
    )


def _joint_motions(m: Model, d: Data) -> tuple[Array, Array]:
    """Each joint's displacement and rotation, in the frame before it."""
    tree, travel = m.tree, (d.qpos - m.qpos0)[m.jnt_qposadr]
    quat = vec.quat_about(m.jnt_axis, travel * tree.is_hinge[:, None])
    if tree.has_quat.any():
        stored = vec.unit(d.qpos[tree.quat_indices[0]])
        quat = vec.choose(tree.has_quat[:, None], stored[np.cumsum(tree.has_quat) - 1], quat)
    quat = materialize(quat)
    pos = m.jnt_pos - vec.rotate(quat, m.jnt_pos)
    pos += vec.scale(m.jnt_axis, travel * tree.is_slide[:, None])
    if tree.is_free.any():
        stored = d.qpos[(m.jnt_qposadr * tree.is_free)[:, None] + np.arange(3)]
        pos = vec.choose(tree.is_free[:, None], stored, pos)
    return pos, quat


def _compose(parent: np.ndarray, pos: Array, quat: Array) -> tuple[Array, Array]:
    """World poses from poses relative to `parent`. Each round doubles the links a pose spans."""
    pos, quat = materialize((pos, quat))
    while parent.any():
        above = materialize(quat[parent])
        pos, quat = materialize(
            (pos[parent] + vec.rotate(above, pos), vec.quat_product(above, quat))
        )
        parent = parent[parent]
    return pos, quat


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
    body_quat = materialize(d.xquat[body])
    quat = materialize(vec.quat_product(body_quat, quat))
    return materialize((d.xpos[body] + vec.rotate(body_quat, pos), vec.quat_to_matrix(quat)))
