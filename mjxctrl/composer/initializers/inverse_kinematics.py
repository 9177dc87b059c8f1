"""Moves joints so that a site takes a pose, by damped least squares."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl import rotations
from mjxctrl.composer.initializers.chain import Chain
from mjxctrl.errors import UsageError, check_count
from mjxctrl.physics.model.index import Elements
from mjxctrl.physics.physics import Physics
from mjxctrl.timestep import Status

_LEAST_DAMPING = 1e-6  # Keeps the system solvable in float32 at a singular pose.


class _Iterate(NamedTuple):
    qpos: jax.Array
    error: jax.Array
    jacobian: jax.Array
    steps: jax.Array


@jax.default_matmul_precision("highest")
def inverse_kinematics(
    physics: Physics,
    site: Elements,
    position: ArrayLike | None = None,
    quaternion: ArrayLike | None = None,
    *,
    joints: Elements | None = None,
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
    chain = Chain(physics, site, joints)
    goal_pos = None if position is None else _vector("position", position, 3)
    goal_quat = None if quaternion is None else rotations.unit(_vector("quaternion", quaternion, 4))
    rows = np.repeat([position is not None, quaternion is not None], 3)

    limited = physics.mj_model.jnt_limited[chain.joint, None].astype(bool)
    ranges = physics.named.model.jnt_range[chain.joint]
    low, high = jnp.where(limited, ranges, jnp.array([-jnp.inf, jnp.inf])).T

    def evaluate(qpos: jax.Array, steps: jax.Array) -> _Iterate:
        pos, quat, jacobian = chain.pose(qpos)
        shift, turn = jnp.zeros((2, 3))
        if goal_pos is not None:
            shift = goal_pos - pos
        if goal_quat is not None:
            turn = rotations.to_vector(rotations.multiply(goal_quat, rotations.inverse(quat)))
        return _Iterate(qpos, jnp.concatenate([shift, turn])[rows], jacobian[rows], steps)

    def improve(at: _Iterate) -> _Iterate:
        # Damping that falls with the error is careful far away, and converges fast nearby.
        damping = (at.error @ at.error / 2 + _LEAST_DAMPING) * jnp.eye(len(at.error))

        def step(jacobian: jax.Array) -> jax.Array:
            return jacobian.T @ jnp.linalg.solve(jacobian @ jacobian.T + damping, at.error)

        now = at.qpos[chain.address]
        at_limit = ~chain.is_ball & jnp.where(step(at.jacobian) < 0, now <= low, now >= high)
        moved = _move(chain, at.qpos, step(at.jacobian * ~at_limit), low, high)
        return evaluate(moved, at.steps + 1)

    def is_far(at: _Iterate) -> jax.Array:
        return ~(jnp.linalg.norm(at.error) <= tolerance)

    within_limits = _move(chain, jnp.asarray(physics.data.qpos), jnp.zeros_like(low), low, high)
    start = evaluate(within_limits, jnp.int32(0))
    end = jax.lax.while_loop(lambda at: is_far(at) & (at.steps < max_steps), improve, start)
    physics = physics.replace(data=physics.data.replace(qpos=end.qpos)).kinematics()
    return physics.flag(Status.IK_FAILED, is_far(end))


def _move(
    chain: Chain, qpos: jax.Array, step: jax.Array, low: jax.Array, high: jax.Array
) -> jax.Array:
    """`qpos` after a step of the chain's dofs, within their ranges."""
    moved, plain = jnp.clip(qpos[chain.address] + step, low, high), ~chain.is_ball
    qpos = qpos.at[chain.address[plain]].set(moved[plain])
    for first in np.flatnonzero(chain.is_ball & (chain.rank == 0)):
        place = chain.address[first] + np.arange(4)
        quat = rotations.multiply(qpos[place], rotations.from_vector(step[first : first + 3]))
        turn = rotations.to_vector(quat)
        turn *= jnp.minimum(high[first] / jnp.linalg.norm(turn), 1)
        qpos = qpos.at[place].set(rotations.from_vector(turn))
    return qpos


def _vector(name: str, value: ArrayLike, size: int) -> jax.Array:
    if (vector := jnp.asarray(value, float)).shape != (size,):
        raise UsageError(f"{name} must have {size} numbers; got shape {vector.shape}.")
    return vector
