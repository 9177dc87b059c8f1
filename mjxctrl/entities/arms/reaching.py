"""Finds an arm's angles for a pose of its hand.

An arm can reach one pose in several ways, and which of them a search finds is part of a task's
start distribution. So this search takes dm_control's steps from dm_control's starts, where
`initializers.inverse_kinematics` looks for the nearest solution. It never calls the backend.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl import rotations
from mjxctrl.physics.physics import Physics
from mjxctrl.timestep import Status

_STARTS, _STEPS = 10, 100
_NEAR, _DAMPING_WHEN_FAR = 0.1, 0.03
_LEAST_DAMPING = 1e-6  # Keeps the system solvable in float32 at a singular pose.
_METRES_A_RADIAN = 2
_LONGEST_STEP = 2  # Radians.
_STALLED = 20  # The error over the length of a step.

_Frame = tuple[jax.Array, jax.Array]  # A position and a quaternion.


def reach(
    physics: Physics,
    key: jax.Array,
    hinges: Sequence[mujoco.MjsJoint],
    site: mujoco.MjsSite,
    position: jax.Array,
    quaternion: jax.Array,
) -> Physics:
    """Searches from zero angles and then from random ones, or flags `IK_FAILED`.

    `hinges` are all the joints between the world and `site`, each at the origin of its own body.
    """
    chain, joints = _Chain(physics, site), physics.bind(hinges)
    low, high = jnp.where(joints.limited[:, None], joints.range, np.array([0, 2 * np.pi])).T

    def search(carry: Any) -> Any:
        _, _, tried = carry
        start = jax.random.uniform(jax.random.fold_in(key, tried), low.shape, float, low, high)
        angles, arrived = _descend(chain, start * (tried > 0), position, quaternion)
        angles = low + (angles - low) % (2 * np.pi)
        return angles, arrived & (angles <= high).all(), tried + 1

    begin = low, jnp.array(False), jnp.int32(0)
    angles, found, _ = jax.lax.while_loop(lambda x: ~x[1] & (x[2] < _STARTS), search, begin)
    return joints.set(qpos=angles)._flag(Status.IK_FAILED, ~found)


class _Chain:
    """The frames from the world to a site, each relative to the one before."""

    def __init__(self, physics: Physics, site: mujoco.MjsSite):
        model, fields = physics._backend.mj_model, physics.named.model
        (site_id,) = physics._backend.index.ids("nsite", site)
        path = [model.site_bodyid[site_id]]
        while parent := model.body_parentid[path[0]]:
            path.insert(0, parent)
        bodies = np.array(path)
        self._hinged = np.flatnonzero(model.body_jntnum[bodies])
        self._shifts = jnp.vstack([fields.body_pos[bodies], fields.site_pos[site_id]])
        self._turns = jnp.vstack([fields.body_quat[bodies], fields.site_quat[site_id]])
        self._axes = fields.jnt_axis[model.body_jntadr[bodies[self._hinged]]]

    def pose(self, angles: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The site's position, its quaternion, and their Jacobian, (6, hinges)."""

        def follow(frame: _Frame, link: _Frame) -> tuple[_Frame, _Frame]:
            (pos, quat), (shift, turn) = frame, link
            frame = pos + rotations.rotate(quat, shift), rotations.multiply(quat, turn)
            return frame, frame

        half = angles[:, None] / 2
        bends = jnp.hstack([jnp.cos(half), jnp.sin(half) * self._axes])
        turns = self._turns.at[self._hinged].set(
            rotations.multiply(self._turns[self._hinged], bends)
        )
        world = jnp.zeros(3), jnp.array(rotations.IDENTITY)
        (pos, quat), (origins, quats) = jax.lax.scan(follow, world, (self._shifts, turns))
        axes = rotations.rotate(quats[self._hinged], self._axes)
        return pos, quat, jnp.hstack([jnp.cross(axes, pos - origins[self._hinged]), axes]).T


def _descend(
    chain: _Chain, angles: jax.Array, position: jax.Array, quaternion: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Damped least squares: where it ends, and whether that is the pose."""
    tolerance = 200 * jnp.finfo(angles.dtype).eps

    def improve(carry: Any) -> Any:
        angles, _, _, steps = carry
        pos, quat, jacobian = chain.pose(angles)
        shift = position - pos
        turn = rotations.to_vector(rotations.multiply(quaternion, rotations.inverse(quat)))
        error = jnp.linalg.norm(shift) + _METRES_A_RADIAN * jnp.linalg.norm(turn)
        damping = jnp.where(error > _NEAR, _DAMPING_WHEN_FAR, _LEAST_DAMPING)
        system = (jacobian[:, :, None] * jacobian[:, None]).sum(0) + damping * jnp.eye(len(angles))
        travel = _solve(system, (jacobian * jnp.append(shift, turn)[:, None]).sum(0))
        length, arrived = jnp.linalg.norm(travel), error < tolerance
        moved = angles + travel * jnp.minimum(_LONGEST_STEP / length, 1)
        goes_on = ~arrived & (error <= _STALLED * length)
        return jnp.where(goes_on, moved, angles), arrived, goes_on, steps + 1

    begin = angles, jnp.array(False), jnp.array(True), jnp.int32(0)
    return jax.lax.while_loop(lambda x: x[2] & (x[3] < _STEPS), improve, begin)[:2]


def _solve(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """For a small positive definite matrix, whose elimination vectorises over a batch."""

    def eliminate(i: jax.Array, rows: jax.Array) -> jax.Array:
        pivot = rows[i] / rows[i, i]
        return (rows - rows[:, i, None] * pivot).at[i].set(pivot)

    return jax.lax.fori_loop(0, len(vector), eliminate, jnp.column_stack([matrix, vector]))[:, -1]
