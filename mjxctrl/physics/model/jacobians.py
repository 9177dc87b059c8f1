"""Jacobians from the poses that a `Physics` carries: C's mj_jac."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.model.tree import Tree


def at_point(
    model: mujoco.MjModel, data: mjx.Data, body: int, point: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The linear and the angular one, (..., 3, nv), of a point that is fixed in this body."""
    tree, joint = Tree(model), model.dof_jntid
    slides = (tree.is_slide[joint] | (tree.is_free[joint] & (tree.dof_rank < 3)))[:, None]
    # Free and ball joints slide along the world's axes and turn about their body's.
    world_axis = np.eye(3)[tree.dof_rank % 3]
    body_axis = (data.xmat[..., model.dof_bodyid, :, :] * world_axis[:, None]).sum(-1)
    of_quat = jnp.where(slides, world_axis, body_axis)
    axis = jnp.where(tree.has_quat[joint, None], of_quat, data.xaxis[..., joint, :])
    axis = axis * tree.moves[body, :, None]
    swing = jnp.cross(axis, point[..., None, :] - data.xanchor[..., joint, :])
    return jnp.where(slides, axis, swing).swapaxes(-1, -2), (axis * ~slides).swapaxes(-1, -2)
