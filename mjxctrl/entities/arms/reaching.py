"""Finds an arm's angles for a pose of its hand.

An arm can reach one pose in several ways, and which of them a search finds is part of a task's
start distribution. So this search takes dm_control's steps from dm_control's starts, where
`initializers.inverse_kinematics` looks for the nearest solution. It never calls the backend.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl import rotations
from mjxctrl.composer.initializers.chain import Chain
from mjxctrl.physics.physics import Physics
from mjxctrl.timestep import Status

_STARTS, _STEPS = 10, 100
_NEAR, _DAMPING_WHEN_FAR = 0.1, 0.03
_LEAST_DAMPING = 1e-6  # Keeps the system solvable in float32 at a singular pose.
_METRES_A_RADIAN = 2
_LONGEST_STEP = 2  # Radians.
_STALLED = 20  # The error over the length of a step.

_Carry = tuple[jax.Array, ...]


def reach(
    physics: Physics,
    key: jax.Array,
    hinges: Sequence[mujoco.MjsJoint],
    site: mujoco.MjsSite,
    position: jax.Array,
    quaternion: jax.Array,
) -> Physics:
    """Searches from zero angles and then from random ones, or flags `IK_FAILED`.

    `hinges` are all the joints between the world and `site`, in that order.
    """
    chain, joints = Chain(physics, site, hinges), physics.bind(hinges)
    low, high = jnp.where(joints.limited[:, None], joints.range, np.array([0, 2 * np.pi])).T

    def pose(angles: jax.Array) -> _Carry:
        return chain.pose(jnp.asarray(physics.data.qpos).at[chain.address].set(angles))

    def search(carry: _Carry) -> _Carry:
        _, _, tried = carry
        start = jax.random.uniform(jax.random.fold_in(key, tried), low.shape, float, low, high)
        angles, arrived = _descend(pose, start * (tried > 0), position, quaternion)
        angles = low + (angles - low) % (2 * np.pi)
        return angles, arrived & (angles <= high).all(), tried + 1

    begin: _Carry = low, jnp.array(False), jnp.int32(0)
    angles, found, _ = jax.lax.while_loop(lambda x: ~x[1] & (x[2] < _STARTS), search, begin)
    return joints.set(qpos=angles).flag(Status.IK_FAILED, ~found)


def _descend(
    pose: Callable[[jax.Array], _Carry],
    angles: jax.Array,
    position: jax.Array,
    quaternion: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Damped least squares: where it ends, and whether that is the pose."""
    tolerance = 200 * jnp.finfo(angles.dtype).eps

    def improve(carry: _Carry) -> _Carry:
        angles, _, _, steps = carry
        pos, quat, jacobian = pose(angles)
        shift = position - pos
        turn = rotations.to_vector(rotations.multiply(quaternion, rotations.inverse(quat)))
        error = jnp.linalg.norm(shift) + _METRES_A_RADIAN * jnp.linalg.norm(turn)
        damping = jnp.where(error > _NEAR, _DAMPING_WHEN_FAR, _LEAST_DAMPING)
        system = (jacobian[:, :, None] * jacobian[:, None]).sum(0) + damping * jnp.eye(len(angles))
        step = _solve(system, (jacobian * jnp.append(shift, turn)[:, None]).sum(0))
        length, arrived = jnp.linalg.norm(step), error < tolerance
        moved = angles + step * jnp.minimum(_LONGEST_STEP / length, 1)
        goes_on = ~arrived & (error <= _STALLED * length)
        return jnp.where(goes_on, moved, angles), arrived, goes_on, steps + 1

    begin: _Carry = angles, jnp.array(False), jnp.array(True), jnp.int32(0)
    end = jax.lax.while_loop(lambda x: x[2] & (x[3] < _STEPS), improve, begin)
    return end[0], end[1]


def _solve(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """For a small positive definite matrix, whose elimination vectorises over a batch."""

    def eliminate(i: jax.Array, rows: jax.Array) -> jax.Array:
        pivot = rows[i] / rows[i, i]
        return (rows - rows[:, i, None] * pivot).at[i].set(pivot)

    return jax.lax.fori_loop(0, len(vector), eliminate, jnp.column_stack([matrix, vector]))[:, -1]
