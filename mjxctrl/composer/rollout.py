"""Runs a policy in an environment, inside one `lax.scan`."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import specs

from mjxctrl.composer.environment import Environment
from mjxctrl.composer.state import State
from mjxctrl.errors import UsageError, check_count
from mjxctrl.timestep import TimeStep

Policy = Callable[[Mapping[str, jax.Array]], jax.Array]


def rollout(
    env: Environment, key: jax.Array, policy: Policy | None = None, *, steps: int | None = None
) -> tuple[State, TimeStep]:
    """Resets one environment and steps it. For many, `jax.vmap` this over keys.

    Args:
      env: The environment.
      key: Draws the start, and the actions if there is no policy.
      policy: Maps an observation to an action. The default acts uniformly at random.
      steps: How many steps to take; by default, those of one episode. An episode that ends sooner
        is followed by the next.

    Returns:
      The final state, and `steps + 1` stacked time steps, of which the first is the reset's.
    """
    steps = env.episode_length if steps is None else steps
    if steps is None:
        raise UsageError("This environment has no time limit, so say how many `steps` to take.")
    check_count("steps", np.asarray(steps).tolist(), 0, 2**31 - 1)
    reset_key, action_key = jax.random.split(key)

    def advance(
        carry: tuple[State, TimeStep], key: jax.Array
    ) -> tuple[tuple[State, TimeStep], TimeStep]:
        state, timestep = carry
        action = policy(timestep.observation) if policy else random_action(env.action_spec(), key)
        state, timestep = env.step(state, action)
        return (state, timestep), timestep

    state, first = env.reset(reset_key)
    (state, _), rest = jax.lax.scan(advance, (state, first), jax.random.split(action_key, steps))
    return state, jax.tree.map(lambda x, xs: jnp.concatenate([x[None], xs]), first, rest)


def random_action(spec: specs.BoundedArray, key: jax.Array) -> jax.Array:
    return jax.random.uniform(key, spec.shape, spec.dtype, *action_range(spec))


def action_range(spec: specs.BoundedArray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds, with ±1 for an actuator that has none."""
    low = np.where(spec.minimum <= -mujoco.mjMAXVAL, -1, spec.minimum)
    high = np.where(spec.maximum >= mujoco.mjMAXVAL, 1, spec.maximum)
    return np.broadcast_to(low, spec.shape), np.broadcast_to(high, spec.shape)


def scored_steps(env: Environment) -> int:
    """The steps over which a return is summed: an episode's, or 1,000 if there is no time limit."""
    return env.episode_length or 1000
