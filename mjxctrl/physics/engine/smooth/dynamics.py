"""Rigid-body dynamics: C's mj_comPos, mj_comVel, mj_crb and mj_rne.

Spatial quantities are about the centre of mass of their own tree, which keeps them small in
float32 however far the tree has travelled.
"""

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import quaternions
from mjxctrl.physics.engine.math.linalg import Symmetric
from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply, choose, cross, dot
from mjxctrl.physics.engine.math.spatial import (
    SpatialInertia,
    cross_force,
    cross_motion,
    force_at,
    halves,
    spatial,
)
from mjxctrl.physics.engine.math.tree_sums import over_ancestors, over_subtrees
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth import reflected
from mjxctrl.physics.engine.smooth.kinematics import inertial_quat
from mjxctrl.physics.engine.types import Bias, Inertia, Poses, State, Velocities, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.derivatives import is_reversing
from mjxctrl.physics.transforms.fusion import materialize


def origins(m: Model, poses: Poses, bodies: np.ndarray | slice = slice(None)) -> Vector:
    """The points about which the spatial quantities of these bodies are taken."""
    return poses.sparse.subtree_com[m.body_rootid[bodies]]


@stage
def com_velocities(m: Model, state: State, poses: Poses) -> Velocities:
    tree, joint, rank, frames = m.tree, m.dof_jntid, m.tree.dof_rank, poses.sparse
    slides = tree.is_slide[joint] | (tree.is_free[joint] & (rank < 3))
    # Free and ball joints slide along the world's axes and turn about their body's.
    world_axis = Vector.split(np.eye(3)[rank % 3][..., None])
    body_axis = apply(tuple(row[m.dof_bodyid] for row in frames.xmat), world_axis)
    axis = choose(tree.has_quat[joint], choose(slides, world_axis, body_axis), frames.xaxis[joint])
    angular = axis * ~slides[:, None]
    linear = cross(angular, origins(m, poses, m.dof_bodyid) - frames.xanchor[joint])
    subspace = materialize(spatial(angular, linear + axis * slides[:, None]))

    after_dof = over_ancestors(m, subspace * state.qvel)
    of_body = _at(after_dof, tree.last_dof)
    cdof, cvel = subspace.stack(m.nv, state.lanes), of_body.stack(m.nbody, state.lanes)
    return Velocities(cdof, cvel, subspace, after_dof, of_body)


@stage
def composite_rigid_body(m: Model, poses: Poses, velocities: Velocities) -> Inertia:
    """M[i, j] = S[j]ᵀ I[i] S[i], where I[i] is all that dof i moves, and j is its ancestor."""
    axes = quaternions.to_matrix(Vector.split(inertial_quat(m)))
    offset = poses.sparse.xipos - origins(m, poses)
    moments, subspace = Vector.split(m.body_inertia), velocities.motion_subspace
    of_body = SpatialInertia.of(m.body_mass, moments, axes, poses.sparse.xmat, offset)

    composite = over_subtrees(m, of_body).take(m.dof_bodyid)
    momentum, lineage = materialize(composite.multiply(subspace)), m.tree.dof_lineage[..., None]
    lower = dot(momentum[:, None], subspace)
    # To compute it again is faster than to transpose it, but not to differentiate it again.
    upper = lower.swapaxes(0, 1) if is_reversing() else dot(subspace[:, None], momentum)
    entries = jnp.where(lineage, lower, jnp.where(lineage.swapaxes(0, 1), upper, 0))
    entries = jnp.broadcast_to(entries, (m.nv, m.nv, poses.geoms.lanes))
    armature = m.dof_armature + reflected.on_dofs(m, m.actuator_armature)
    return Inertia(of_body, Symmetric(entries).plus_diagonal(armature))


@stage
def newton_euler(
    m: Model, state: State, poses: Poses, velocities: Velocities, inertia: Inertia
) -> Bias:
    """The joint forces that would keep `qacc` at zero."""
    subspace = velocities.motion_subspace
    rate = cross_motion(_at(velocities.after_dof, m.tree.carrier), subspace)
    acceleration = body_accelerations(m, rate * state.qvel)
    applied = force_at(
        poses.sparse.xipos - origins(m, poses), *halves(Vector.split(state.xfrc_applied))
    )
    forces = body_forces(velocities, inertia, acceleration) - applied
    return Bias(joint_forces(m, velocities, forces), rate.stack(m.nv, state.lanes), rate)


def joint_forces(m: Model, velocities: Velocities, by_body: Vector) -> Array:
    """(nv, L): what a spatial force on each body comes to."""
    return dot(velocities.motion_subspace, over_subtrees(m, by_body)[m.dof_bodyid])


def body_accelerations(m: Model, by_dof: Vector) -> Vector:
    """Each body's spatial acceleration, given each dof's share. The world accelerates at -g."""
    gravity = np.zeros(3) if m.disables(mujoco.mjtDisableBit.mjDSBL_GRAVITY) else m.gravity
    falling = Vector(np.ones((m.nbody, 1)) * x for x in (0, 0, 0, *gravity))
    return _at(over_ancestors(m, by_dof), m.tree.last_dof) - falling


def body_forces(velocities: Velocities, inertia: Inertia, acceleration: Vector) -> Vector:
    """f = I a + v x* I v."""
    velocity = velocities.of_body
    momentum = inertia.of_body.multiply(velocity)
    return inertia.of_body.multiply(acceleration) + cross_force(velocity, momentum)


def _at(by_dof: Vector, dofs: np.ndarray) -> Vector:
    """The rows of these dofs, and zero for -1."""
    return by_dof[dofs] * (dofs >= 0)[:, None]
