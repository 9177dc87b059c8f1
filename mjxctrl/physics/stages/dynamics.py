"""Rigid-body dynamics: C's mj_comPos, mj_comVel, mj_crb and mj_rne.

Spatial quantities are about the centre of mass of their own tree, which keeps them small in
float32 however far the tree has travelled.
"""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.lanes import Array, Data, Model, combine, materialize

_SYMMETRIC = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


def origins(m: Model, d: Data, bodies: np.ndarray | slice = slice(None)) -> Array:
    """The points about which the spatial quantities of these bodies are taken."""
    return d.subtree_com[m.body_rootid[bodies]]


def velocities(m: Model, d: Data) -> None:
    """The motion of each dof at unit speed, `cdof`, and of each body, `cvel`."""
    tree, joint, rank = m.tree, m.dof_jntid, m.tree.dof_rank
    axis = d.xaxis[joint]
    slides = tree.is_slide[joint] | (tree.is_free[joint] & (rank < 3))
    if tree.has_quat.any():  # These slide along the world's axes and turn about the body's.
        world_axis = np.eye(3)[rank % 3][..., None]
        body_axis = vec.apply(d.xmat[m.dof_bodyid], world_axis)
        quat_axis = vec.choose(slides[:, None], world_axis, body_axis)
        axis = materialize(vec.choose(tree.has_quat[joint, None], quat_axis, axis))
    swing = vec.cross(axis, origins(m, d, m.dof_bodyid) - d.xanchor[joint])
    turn = vec.scale(axis, ~slides[:, None])
    d.cdof = materialize(vec.spatial(turn, vec.choose(slides[:, None], axis, swing)))
    d.cvel = combine(tree.moves, vec.scale(d.cdof, d.qvel))


def inertia(m: Model, d: Data) -> None:
    """Each body's spatial inertia, `cinert`, and the mass matrix `M`, (nv, nv, L)."""
    offset = materialize(d.xipos - origins(m, d))
    arm, spread = vec.parts(offset), vec.dot(offset, offset)
    rows = [d.ximat[:, i] for i in range(3)]
    tensor = [
        vec.dot(rows[i] * m.body_inertia, rows[j])
        + m.body_mass * ((spread if i == j else 0) - arm[i] * arm[j])
        for i, j in _SYMMETRIC
    ]
    d.cinert = materialize(vec.vector([*tensor, *(m.body_mass * x for x in arm), m.body_mass]))

    push = materialize(momentum(combine(m.tree.moves.T, d.cinert), d.cdof))
    lineage = m.tree.dof_lineage[..., None]
    lower, upper = vec.dot(push[:, None], d.cdof), vec.dot(d.cdof[:, None], push)
    matrix = jnp.where(lineage, lower, jnp.where(lineage.swapaxes(0, 1), upper, 0))
    d.M = materialize(matrix + np.eye(m.nv)[..., None] * m.dof_armature)


def bias(m: Model, d: Data) -> None:
    """`qfrc_bias`: gravity and velocity effects, less the users' forces on bodies."""
    spin, sweep = vec.halves(combine(m.tree.carries, vec.scale(d.cdof, d.qvel)))
    turn, shift = vec.halves(d.cdof)
    d.cdof_dot = materialize(
        vec.spatial(vec.cross(spin, turn), vec.cross(spin, shift) + vec.cross(sweep, turn))
    )
    needed = body_forces(m, d, accelerations(m, d, vec.scale(d.cdof_dot, d.qvel)))
    d.qfrc_bias = materialize(vec.dot(d.cdof, combine(m.tree.moves.T, needed)))


def accelerations(m: Model, d: Data, by_dof: Array) -> Array:
    """Each body's spatial acceleration, given each dof's share. Gravity is the world's rising."""
    gravity = np.zeros(3) if m.disables("GRAVITY") else m.opt.gravity
    return combine(m.tree.moves, by_dof) - np.append(np.zeros(3), gravity)[:, None]


def body_forces(m: Model, d: Data, acceleration: Array) -> Array:
    """The spatial force that each body needs to accelerate so, beyond `xfrc_applied`."""
    spin, sweep = vec.halves(d.cvel)
    angular, linear = vec.halves(materialize(momentum(d.cinert, d.cvel)))
    gyroscopic = vec.spatial(
        vec.cross(spin, angular) + vec.cross(sweep, linear), vec.cross(spin, linear)
    )
    applied = vec.wrench_at(d.xipos - origins(m, d), *vec.halves(d.xfrc_applied))
    return momentum(d.cinert, acceleration) + gyroscopic - applied


def momentum(inertia: Array, motion: Array) -> Array:
    """A spatial inertia, in `cinert`'s ten numbers, times a spatial motion."""
    (xx, yy, zz, xy, xz, yz, *_, mass), moment = vec.parts(inertia), inertia[..., 6:9, :]
    spin, sweep = vec.halves(motion)
    x, y, z = vec.parts(spin)
    turning = vec.vector(
        [xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z]
    )
    return vec.spatial(
        turning + vec.cross(moment, sweep), vec.scale(sweep, mass) + vec.cross(spin, moment)
    )
