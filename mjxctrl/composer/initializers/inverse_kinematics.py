"""Moves joints so that a site takes a pose, by damped least squares."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl import rotations
from mjxctrl.errors import UsageError, check_count
from mjxctrl.physics.model.tree import Tree
from mjxctrl.physics.physics import Physics
from mjxctrl.timestep import Status

_LEAST_DAMPING = 1e-6  # Keeps the system solvable in float32 at a singular pose.


@jax.default_matmul_precision("highest")
def inverse_kinematics(
    physics: Physics,
    site: Any,
    position: ArrayLike | None = None,
    quaternion: ArrayLike | None = None,
    *,
    joints: Any = None,
    tolerance: float = 1e-4,
    max_steps: int = 100,
) -> Physics:
    """Goes from the current `qpos` to a nearby solution, or flags `IK_FAILED`.

    To try from other starts, or to avoid contacts, use it inside `resample`.

    Args:
      physics: The start.
      site: The site, or its name.
      position: Its target in the world, if any.
      quaternion: Its target orientation, if any.
      joints: Those that may move, within their ranges. The default is all that move the site,
        but for a free joint.
      tolerance: On the norm of the error, in metres and radians.
      max_steps: Of the iteration.
    """
    check_count("max_steps", max_steps, 1, 10**6)
    if position is None and quaternion is None:
        raise UsageError("Give inverse_kinematics a position, a quaternion, or both.")
    chain = _Chain(physics, site, joints)
    goal_pos = None if position is None else _vector("position", position, 3)
    goal_quat = None if quaternion is None else rotations.unit(_vector("quaternion", quaternion, 4))
    rows = np.repeat([position is not None, quaternion is not None], 3)

    def error(physics: Physics) -> jax.Array:
        shift, turn = jnp.zeros((2, 3))
        if goal_pos is not None:
            shift = goal_pos - physics.data.site_xpos[chain.site]
        if goal_quat is not None:
            quat = rotations.from_matrix(physics.data.site_xmat[chain.site])
            turn = rotations.to_vector(rotations.multiply(goal_quat, rotations.inverse(quat)))
        return jnp.concatenate([shift, turn])[rows]

    def is_far(physics: Physics) -> jax.Array:
        return ~(jnp.linalg.norm(error(physics)) <= tolerance)

    def improve(carry: tuple[Physics, jax.Array]) -> tuple[Physics, jax.Array]:
        physics, steps = carry
        gap, jacobian = error(physics), chain.jacobian(physics)[rows]
        # Damping that falls with the error is careful far away, and converges fast nearby.
        damping = (gap @ gap / 2 + _LEAST_DAMPING) * jnp.eye(len(gap))

        def travel(jacobian: jax.Array) -> jax.Array:
            return jacobian.T @ jnp.linalg.solve(jacobian @ jacobian.T + damping, gap)

        is_free = ~chain.is_blocked(physics, travel(jacobian))
        return chain.move(physics, travel(jacobian * is_free)).kinematics(), steps + 1

    start = chain.move(physics, jnp.zeros(len(chain.dofs))).kinematics(), jnp.int32(0)
    physics, _ = jax.lax.while_loop(lambda x: is_far(x[0]) & (x[1] < max_steps), improve, start)
    return physics._flag(Status.IK_FAILED, is_far(physics))


class _Chain:
    """The dofs that may move a site."""

    def __init__(self, physics: Physics, site: Any, joints: Any):
        self._model = model = physics._backend.mj_model
        index, tree = physics._backend.index, Tree(model)
        (self.site,) = index.ids("nsite", [site])
        movers = np.unique(model.dof_jntid[tree.moves[model.site_bodyid[self.site]]])
        movers = movers[~tree.is_free[movers]]
        chosen = movers if joints is None else index.ids("njnt", joints)
        for joint in np.setdiff1d(chosen, movers):
            name = model.joint(joint).name or int(joint)
            raise UsageError(f"Joint {name!r} is free, or does not move that site. Leave it out.")
        self.dofs = np.flatnonzero(np.isin(model.dof_jntid, chosen))
        if not self.dofs.size:
            raise UsageError("No hinge, slide or ball joint moves that site.")
        self._joint, self._rank = model.dof_jntid[self.dofs], tree.dof_rank[self.dofs]
        self._is_ball, self._is_slide = tree.is_ball[self._joint], tree.is_slide[self._joint]
        self._address = model.jnt_qposadr[self._joint]

    def jacobian(self, physics: Physics) -> jax.Array:
        """(6, dofs): the site's linear and then angular velocity."""
        data = physics.data
        of_body = data.xmat[self._model.dof_bodyid[self.dofs], :, self._rank]
        axis = jnp.where(self._is_ball[:, None], of_body, data.xaxis[self._joint])
        turn = axis * ~self._is_slide[:, None]
        swing = jnp.cross(turn, data.site_xpos[self.site] - data.xanchor[self._joint])
        return jnp.concatenate([swing + axis * self._is_slide[:, None], turn], 1).T

    def is_blocked(self, physics: Physics, travel: jax.Array) -> jax.Array:
        """Which hinges and slides this would press against their limits."""
        (low, high), now = self._bounds(physics), physics.data.qpos[self._address]
        return ~self._is_ball & jnp.where(travel < 0, now <= low, now >= high)

    def move(self, physics: Physics, travel: jax.Array) -> Physics:
        qpos, (low, high), plain = physics.data.qpos, self._bounds(physics), ~self._is_ball
        moved = jnp.clip(qpos[self._address] + travel, low, high)
        qpos = qpos.at[self._address[plain]].set(moved[plain])
        for first in np.flatnonzero(self._is_ball & (self._rank == 0)):
            place = self._address[first] + np.arange(4)
            quat = rotations.multiply(qpos[place], rotations.from_vector(travel[first : first + 3]))
            turn = rotations.to_vector(quat)
            turn *= jnp.minimum(high[first] / jnp.linalg.norm(turn), 1)
            qpos = qpos.at[place].set(rotations.from_vector(turn))
        return physics.replace(data=physics.data.replace(qpos=qpos))

    def _bounds(self, physics: Physics) -> jax.Array:
        limited = self._model.jnt_limited[self._joint, None].astype(bool)
        ranges = physics.named.model.jnt_range[self._joint]
        return jnp.where(limited, ranges, jnp.array([-jnp.inf, jnp.inf])).T


def _vector(name: str, value: ArrayLike, size: int) -> jax.Array:
    if (vector := jnp.asarray(value, float)).shape != (size,):
        raise UsageError(f"{name} must have {size} numbers; got shape {vector.shape}.")
    return vector
