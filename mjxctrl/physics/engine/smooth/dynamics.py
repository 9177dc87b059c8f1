"""Rigid-body dynamics: C's mj_comPos, mj_comVel, mj_crb and mj_rne.

Spatial quantities are about the centre of mass of their own tree, which keeps them small in
float32 however far the tree has travelled.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import sparse_vectors, tree_sums
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Vector, apply, choose, cross, dot
from mjxctrl.physics.engine.smooth.kinematics import inertial_quat
from mjxctrl.physics.engine.types import Array, Data, Model
from mjxctrl.physics.transforms.fusion import materialize

_SYMMETRIC = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


class Inertia(NamedTuple):
    tensor: Vector  # The entries at `_SYMMETRIC`.
    moment: Vector  # The mass times its offset.
    mass: Array

    def of(self, bodies: np.ndarray) -> Inertia:
        return Inertia(self.tensor[bodies], self.moment[bodies], self.mass[bodies])

    def times(self, motion: Vector) -> Vector:
        """The momentum of a spatial motion."""
        spin, sweep = halves(motion)
        return spatial(
            apply(_full(self.tensor), spin) + cross(self.moment, sweep),
            sweep * self.mass + cross(spin, self.moment),
        )


def spatial(angular: Vector, linear: Vector) -> Vector:
    return Vector([*angular, *linear])


def halves(v: Vector) -> tuple[Vector, Vector]:
    return Vector(v.components[:3]), Vector(v.components[3:])


def origins(m: Model, d: Data, bodies: np.ndarray | slice = slice(None)) -> Vector:
    """The points about which the spatial quantities of these bodies are taken."""
    return d.frames.subtree_com[m.body_rootid[bodies]]


def velocities(m: Model, d: Data) -> None:
    """The spatial motion of each dof at unit speed, `cdof`, and of each body, `cvel`."""
    tree, joint, rank, lanes = m.tree, m.dof_jntid, m.tree.dof_rank, d.qpos.shape[-1]
    slides = tree.is_slide[joint] | (tree.is_free[joint] & (rank < 3))
    # Free and ball joints slide along the world's axes and turn about their body's.
    world_axis = Vector.split(np.eye(3)[rank % 3][..., None])
    body_axis = apply(tuple(row[m.dof_bodyid] for row in d.frames.xmat), world_axis)
    axis = choose(
        tree.has_quat[joint], choose(slides, world_axis, body_axis), d.frames.xaxis[joint]
    )
    turn = materialize(axis * ~slides[:, None])
    swing = cross(turn, origins(m, d, m.dof_bodyid) - d.frames.xanchor[joint])
    d.dof_motion = materialize(spatial(turn, swing + axis * slides[:, None]))
    d.motion_so_far = tree_sums.over_ancestors(m, d.dof_motion * d.qvel)
    d.body_motion = materialize(_at(d.motion_so_far, tree.last_dof))
    d.cdof, d.cvel = d.dof_motion.stack(m.nv, lanes), d.body_motion.stack(m.nbody, lanes)


def inertia(m: Model, d: Data) -> None:
    """Each body's spatial inertia, and the mass matrix `M`, (nv, nv, L)."""
    axes, moments = (
        sparse_vectors.quat_to_matrix(Vector.split(inertial_quat(m))),
        Vector.split(m.body_inertia),
    )
    own = Vector(
        dot((x * y for x, y in zip(axes[i], moments, strict=True)), axes[j]) for i, j in _SYMMETRIC
    )
    xmat, own = d.frames.xmat, materialize(own)
    offset = materialize(d.frames.xipos - origins(m, d))
    arm, spread = offset.components, dot(offset, offset)
    tensor = Vector(
        dot(xmat[i], apply(_full(own), xmat[j]))
        + m.body_mass * ((spread if i == j else ZERO) - arm[i] * arm[j])
        for i, j in _SYMMETRIC
    )
    d.body_inertia = materialize(Inertia(tensor, offset * m.body_mass, m.body_mass))

    composite = materialize(tree_sums.over_subtrees(m, d.body_inertia).of(m.dof_bodyid))
    push, lineage = materialize(composite.times(d.dof_motion)), m.tree.dof_lineage[..., None]
    lower, upper = dot(push[:, None], d.dof_motion), dot(d.dof_motion[:, None], push)
    matrix = jnp.where(lineage, lower, jnp.where(lineage.swapaxes(0, 1), upper, 0))
    matrix += np.eye(m.nv)[..., None] * m.dof_armature
    d.M = materialize(jnp.broadcast_to(matrix, (m.nv, *d.qvel.shape)))


def bias(m: Model, d: Data) -> None:
    """`qfrc_bias`: gravity and velocity effects, less the users' forces on bodies."""
    spin, sweep = halves(materialize(_at(d.motion_so_far, m.tree.carrier)))
    turn, shift = halves(d.dof_motion)
    d.dof_drift = materialize(spatial(cross(spin, turn), cross(spin, shift) + cross(sweep, turn)))
    needed = body_forces(m, d, accelerations(m, d, d.dof_drift * d.qvel))
    d.qfrc_bias = materialize(dot(d.dof_motion, tree_sums.over_subtrees(m, needed)[m.dof_bodyid]))
    d.cdof_dot = d.dof_drift.stack(*d.qvel.shape)


def accelerations(m: Model, d: Data, by_dof: Vector) -> Vector:
    """Each body's spatial acceleration, given each dof's share. Gravity is the world's rising."""
    gravity = np.zeros(3) if m.disables("GRAVITY") else m.gravity
    falling = Vector(np.ones((m.nbody, 1)) * x for x in (0, 0, 0, *gravity))
    return materialize(_at(tree_sums.over_ancestors(m, by_dof), m.tree.last_dof) - falling)


def body_forces(m: Model, d: Data, acceleration: Vector) -> Vector:
    """The spatial force that each body needs to accelerate so, beyond `xfrc_applied`."""
    spin, sweep = halves(d.body_motion)
    angular, linear = halves(materialize(d.body_inertia.times(d.body_motion)))
    gyroscopic = spatial(cross(spin, angular) + cross(sweep, linear), cross(spin, linear))
    force, torque = halves(Vector.split(d.xfrc_applied))
    applied = spatial(torque + cross(d.frames.xipos - origins(m, d), force), force)
    return d.body_inertia.times(acceleration) + gyroscopic - applied


def _at(by_dof: Vector, dofs: np.ndarray) -> Vector:
    """The rows of these dofs, and zero for -1."""
    return by_dof[dofs] * (dofs >= 0)[:, None]


def _full(tensor: Vector) -> sparse_vectors.Matrix:
    xx, yy, zz, xy, xz, yz = tensor
    return Vector([xx, xy, xz]), Vector([xy, yy, yz]), Vector([xz, yz, zz])
