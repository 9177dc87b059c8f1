"""What the agents learn from, and the returns that they make of it.

Both kinds of return bootstrap through a time limit, from the final observation, and neither reaches
across the step from LAST to FIRST.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class PixelObservation(NamedTuple):
    """What an agent observes in an environment with pixels."""

    features: jax.Array  # (..., size), which may be empty.
    pixels: jax.Array  # (..., frames, height, width, 3) uint8, or floats once normalised.


Observation = Any
"""A `PixelObservation` in an environment with pixels, and a vector in any other."""


class Steps(NamedTuple):
    """Consecutive time steps, (time, ...), each with the action taken on seeing it.

    As in a `TimeStep`, the reward and the discount are those that led to the observation.
    """

    observation: Observation
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    last: jax.Array


class Transitions(NamedTuple):
    """The value of `action` is `reward` plus `discount` times the value of `next_observation`."""

    observation: Observation
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    next_observation: Observation


def at(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)


def transitions(window: Steps, discount: float) -> Transitions:
    """From the first step of a window to its final one, or to the episode's end if sooner."""
    reward, weight = jnp.zeros_like(window.reward[0]), jnp.ones_like(window.reward[0])
    reached = seen = at(window.observation, 0)
    going = ~window.last[0]
    for t in range(1, len(window.reward)):
        reward += jnp.where(going, weight * window.reward[t], 0)
        weight *= jnp.where(going, discount * window.discount[t], 1)
        where_going = functools.partial(jnp.where, going[..., None])
        reached = jax.tree.map(where_going, at(window.observation, t), reached)
        going &= ~window.last[t]
    return Transitions(seen, window.action[0], reward, weight, reached)


def advantages(steps: Steps, values: jax.Array, discount: float, trace_decay: float) -> jax.Array:
    """Generalised advantage estimates of all but the final step; 0 where the step is LAST."""

    def earlier(later: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        error, weight, last = step
        advantage = jnp.where(last, 0, error + trace_decay * weight * later)
        return advantage, advantage

    weights = discount * steps.discount[1:]
    errors = steps.reward[1:] + weights * values[1:] - values[:-1]
    beyond = jnp.zeros_like(errors[0])
    return jax.lax.scan(earlier, beyond, (errors, weights, steps.last[:-1]), reverse=True)[1]


def masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)
