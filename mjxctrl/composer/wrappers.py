"""Pure wrappers. Each is an `Env`, so they stack, batch under vmap and go through the adapters."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import cast

import chex
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import specs
from jax.typing import ArrayLike

from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.observation.observer import Observation
from mjxctrl.composer.state import (
    State,
    as_key,
    has_ended,
    next_episode,
    with_ended,
    wrappers_of,
)
from mjxctrl.composer.wrapper import Transition, Wrapper
from mjxctrl.errors import UsageError, check_count
from mjxctrl.physics.transforms.batching import choose
from mjxctrl.timestep import TimeStep


class ActionRepeat(Wrapper):
    """Takes each action `times` times, or until the episode ends, and sums the rewards."""

    def __init__(self, env: Environment, times: int):
        check_count("times", times, 1, 10**6)
        super().__init__(env)
        self._times = times
        self.control_timestep = env.control_timestep * times

    @property
    def episode_length(self) -> int | None:
        length = self.env.episode_length
        return length and math.ceil(length / self._times)

    def on_step(self, memory: chex.ArrayTree, state: State, action: jax.Array) -> Transition:
        # Only the last image is seen, unless a wrapper inside keeps or changes the images.
        observer = compiled_task(self).observer
        is_untouched = all(type(x) in _LEAVE_IMAGES for x in _layers(self.env))
        images = observer.image_keys if is_untouched else ()

        def step(state: State) -> tuple[State, TimeStep]:
            """XLA does not draw the images that this drops."""
            state, timestep = self.env.step(state, action)
            seen = cast(Observation, timestep.observation | dict.fromkeys(images))
            return state, timestep._replace(observation=seen)

        def repeat(i: jax.Array, so_far: tuple[State, TimeStep]) -> tuple[State, TimeStep]:
            state, before = so_far
            going = (i == 0) | before.mid()
            # A step that will be thrown away must not pay for a restart.
            stepped, timestep = step(with_ended(state, has_ended(state) & going))
            timestep = timestep._replace(reward=before.reward + timestep.reward)
            return choose(going, (stepped, timestep), so_far)

        blank, nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, state))
        start = state.replace(metrics=blank.metrics), nothing
        state, timestep = jax.lax.fori_loop(0, self._times, repeat, start)
        if images:
            with jax.default_matmul_precision("highest"):
                timestep.observation.update(observer.images(state.physics))
        return memory, state, timestep


class ActionScale(Wrapper):
    """Takes actions in [minimum, maximum], and maps them linearly to the environment's bounds."""

    def __init__(self, env: Environment, minimum: ArrayLike = -1.0, maximum: ArrayLike = 1.0):
        super().__init__(env)
        low, high = _bounds(env, "ActionScale")
        self._range = checked_range(minimum, maximum, low.shape)
        gain = (high - low) / (self._range[1] - self._range[0])
        self._gain, self._offset = gain.tolist(), (low - gain * self._range[0]).tolist()

    def action_spec(self) -> specs.BoundedArray:
        return self.env.action_spec().replace(minimum=self._range[0], maximum=self._range[1])

    def on_step(self, memory: chex.ArrayTree, state: State, action: jax.Array) -> Transition:
        return memory, *self.env.step(
            state, jnp.array(self._offset) + jnp.array(self._gain) * action
        )


class ActionNoise(Wrapper):
    """Adds Gaussian noise of `scale` times each action's range, and clips to the bounds."""

    def __init__(self, env: Environment, scale: float = 0.01):
        check_noise(scale)
        super().__init__(env)
        self._bounds, self._scale = np.array(_bounds(env, "ActionNoise")).tolist(), scale

    def on_step(self, memory: chex.ArrayTree, state: State, action: jax.Array) -> Transition:
        # A stream of its own for each episode, each place in the stack of wrappers and each step.
        key = as_key(~next_episode(state).seed)
        key = jax.random.fold_in(jax.random.fold_in(key, len(wrappers_of(state))), state.steps)
        low, high = jnp.array(self._bounds)
        noisy = action + self._scale * (high - low) * jax.random.normal(key, action.shape)
        noisy = jnp.where(jnp.isfinite(action), jnp.clip(noisy, low, high), action)
        return memory, *self.env.step(state, noisy)


class FrameStack(Wrapper):
    """Stacks the last `count` of each observation on a new first axis, oldest first.

    An episode starts with `count` copies of its first. An axis of players stays in front.
    """

    def __init__(self, env: Environment, count: int):
        check_count("count", count, 1, 10**4)
        self._count = count
        super().__init__(env)
        self._axis = len(_players(env))

    def _nested_name(self) -> str:
        return f"FrameStack({{}}, {self._count})"

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        return OrderedDict(
            (key, x.replace(shape=(*_players(self), self._count, *x.shape[self._axis :])))
            for key, x in self.env.observation_spec().items()
        )

    def on_reset(self, state: State, timestep: TimeStep) -> Transition:
        frames = jax.tree.map(
            lambda x: jnp.stack([x] * self._count, self._axis), timestep.observation
        )
        return frames, state, timestep._replace(observation=frames)

    def on_step(self, memory: chex.ArrayTree, state: State, action: jax.Array) -> Transition:
        def push(old: jax.Array, new: jax.Array) -> jax.Array:
            kept = jax.lax.slice_in_dim(old, 1, None, axis=self._axis)
            return jnp.concatenate([kept, new], self._axis)

        state, timestep = self.env.step(state, action)
        latest = jax.tree.map(lambda x: jnp.expand_dims(x, self._axis), timestep.observation)
        frames = choose(timestep.first(), latest, jax.tree.map(push, memory, latest))
        return frames, state, timestep._replace(observation=frames)


class EpisodeStatistics(Wrapper):
    """Adds `episode_return` and `episode_length`, so far, to the metrics. Read them at LAST."""

    def on_reset(self, state: State, timestep: TimeStep) -> Transition:
        return self._show(self._zeros(), state, timestep)

    def on_step(self, memory: chex.ArrayTree, state: State, action: jax.Array) -> Transition:
        state, timestep = self.env.step(state, action)
        totals = jax.tree.map(
            jnp.add, memory, {"episode_return": timestep.reward, "episode_length": 1}
        )
        return self._show(choose(timestep.first(), self._zeros(), totals), state, timestep)

    def _zeros(self) -> dict[str, jax.Array]:
        return {"episode_return": jnp.zeros(_players(self)), "episode_length": jnp.int32(0)}

    def _show(self, totals: dict[str, jax.Array], state: State, timestep: TimeStep) -> Transition:
        shown = {name: totals[name] for name in self._zeros()}
        return totals, state.replace(metrics=state.metrics | shown), timestep


_LEAVE_IMAGES = (ActionNoise, ActionRepeat, ActionScale, EpisodeStatistics)


def wrap(
    env: Environment, action_repeat: int | None = None, frames: int | None = None
) -> Environment:
    """The usual wrappers for learning from pixels. None leaves one out."""
    env = env if action_repeat is None else ActionRepeat(env, action_repeat)
    return env if frames is None else FrameStack(env, frames)


def unwrap(env: Environment) -> tuple[Environment, dict[str, int]]:
    """The arguments with which `wrap` gives `env`."""
    counts = {}
    if type(env) is FrameStack:
        counts["frames"], env = env._count, env.env
    if type(env) is ActionRepeat:
        counts["action_repeat"], env = env._times, env.env
    return env, counts


def stacked_steps(env: Environment) -> int:
    """How many of its own latest steps an observation stacks on its first axis; or else 1."""
    for layer in _layers(env):
        if isinstance(layer, FrameStack):
            return layer._count
        if type(layer) not in _LEAVE_IMAGES or (
            isinstance(layer, ActionRepeat) and layer._times > 1
        ):
            break
    return 1


def check_noise(scale: float) -> None:
    if not np.all((np.asarray(scale) >= 0) & (np.asarray(scale) < math.inf)):
        raise UsageError(f"scale must be 0 or more, and finite; got {scale}.")


def checked_range(
    minimum: object, maximum: object, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of a scaled action, in its shape."""
    try:
        low, high = (np.broadcast_to(np.asarray(x), shape) for x in (minimum, maximum))
    except ValueError:
        raise UsageError(f"minimum and maximum must be numbers, or of shape {shape}.") from None
    if not np.all(np.isfinite(low) & np.isfinite(high) & (low < high)):
        raise UsageError(f"Need finite bounds with minimum < maximum; got {minimum}, {maximum}.")
    return low, high


def _layers(env: Environment) -> Iterator[Environment]:
    """The wrappers, outermost first."""
    while isinstance(env, Wrapper):
        yield env
        env = env.env


def _players(env: Environment) -> tuple[int, ...]:
    return compiled_task(env).observer.player_axis


def _bounds(env: Environment, wrapper: str) -> tuple[np.ndarray, np.ndarray]:
    spec = env.action_spec()
    if np.any(spec.minimum <= -mujoco.mjMAXVAL) or np.any(spec.maximum >= mujoco.mjMAXVAL):
        raise UsageError(f"{wrapper} needs bounded actions. Give every actuator a ctrlrange.")
    return spec.minimum, spec.maximum
