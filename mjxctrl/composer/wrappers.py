"""Pure wrappers. Each is an `Env`, so they stack, batch under vmap and go through the adapters."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import specs
from jax.typing import ArrayLike

from mjxctrl.composer.env import Env
from mjxctrl.composer.state import Origin, State
from mjxctrl.errors import UsageError, check_count
from mjxctrl.physics.physics import Physics
from mjxctrl.physics.transforms.batching import choose
from mjxctrl.timestep import TimeStep

Transition = tuple[Any, State, TimeStep]
"""A wrapper's memory, the wrapped environment's state, and the time step to hand out."""


class _Wrapper(Env):
    """Keeps its memory on a stack in the state."""

    _shown: ClassVar[tuple[str, ...]] = ()  # Entries of the memory to show among the metrics.

    def __init__(self, env: Env):
        self._inner = env
        self._wrappers = (*env._wrappers, f"{type(self).__name__}({{}})")
        self._compile()

    def __getattr__(self, name: str) -> Any:
        if name == "_inner":
            raise AttributeError(name)
        return getattr(self._inner, name)

    @property
    def episode_length(self) -> int | None:
        return self._inner.episode_length

    def action_spec(self) -> specs.BoundedArray:
        return self._inner.action_spec()

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        return self._inner.observation_spec()

    def _on_first(self, state: State, timestep: TimeStep) -> Transition:
        return (), state, timestep

    def _on_step(self, memory: Any, state: State, action: jax.Array) -> Transition:
        raise NotImplementedError

    def _restart(self, origin: Origin) -> tuple[State, TimeStep]:
        return self._push(*self._on_first(*self._inner._restart(origin)))

    def _begin(self, physics: Physics, seed: jax.Array) -> tuple[State, TimeStep]:
        return self._push(*self._on_first(*self._inner._begin(physics, seed)))

    def _step(self, state: State, action: jax.Array) -> tuple[State, TimeStep]:
        inner = state.replace(_memories=state._memories[:-1], _wrappers=self._inner._wrappers)
        return self._push(*self._on_step(state._memories[-1], inner, action))

    def _push(self, memory: Any, state: State, timestep: TimeStep) -> tuple[State, TimeStep]:
        metrics = state.metrics | {name: memory[name] for name in self._shown}
        memories = (*state._memories, memory)
        return state.replace(
            metrics=metrics, _memories=memories, _wrappers=self._wrappers
        ), timestep


class ActionRepeat(_Wrapper):
    """Takes each action `times` times, or until the episode ends, and sums the rewards."""

    def __init__(self, env: Env, times: int):
        check_count("times", times, 1, 10**6)
        super().__init__(env)
        self._times = times
        self.control_timestep = env.control_timestep * times

    @property
    def episode_length(self) -> int | None:
        length = self._inner.episode_length
        return length and math.ceil(length / self._times)

    def _on_step(self, memory: Any, state: State, action: jax.Array) -> Transition:
        # Only the last image is seen, unless a stack inside keeps the others.
        is_stacked = any(isinstance(x, FrameStack) for x in _layers(self))
        images = () if is_stacked else self._image_keys

        def step(state: State) -> tuple[State, TimeStep]:
            """XLA does not draw the images that this drops."""
            state, timestep = self._inner.step(state, action)
            seen: Any = timestep.observation | dict.fromkeys(images)
            return state, timestep._replace(observation=seen)

        def repeat(i: jax.Array, so_far: tuple[State, TimeStep]) -> tuple[State, TimeStep]:
            state, before = so_far
            going = (i == 0) | before.mid()
            # A step that will be thrown away must not pay for a restart.
            stepped, timestep = step(state.replace(_ended=state._ended & going))
            timestep = timestep._replace(reward=before.reward + timestep.reward)
            return choose(going, (stepped, timestep), so_far)

        blank, nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, state))
        start = state.replace(metrics=blank.metrics), nothing
        state, timestep = jax.lax.fori_loop(0, self._times, repeat, start)
        if images:
            with jax.default_matmul_precision("highest"):
                timestep.observation.update(self._photograph(state.physics))
        return memory, state, timestep


class ActionScale(_Wrapper):
    """Takes actions in [minimum, maximum], and maps them linearly to the environment's bounds."""

    def __init__(self, env: Env, minimum: ArrayLike = -1.0, maximum: ArrayLike = 1.0):
        super().__init__(env)
        low, high = _bounds(env, "ActionScale")
        try:
            self._range = [np.broadcast_to(x, low.shape) for x in (minimum, maximum)]
        except ValueError:
            raise UsageError(
                f"minimum and maximum must be numbers, or of shape {low.shape}."
            ) from None
        span = np.subtract(self._range[1], self._range[0])
        if not np.all(np.isfinite(span) & (span > 0)):
            raise UsageError(
                f"Need finite bounds with minimum < maximum; got {minimum}, {maximum}."
            )
        gain = (high - low) / span
        self._gain, self._offset = gain.tolist(), (low - gain * self._range[0]).tolist()

    def action_spec(self) -> specs.BoundedArray:
        return self._inner.action_spec().replace(minimum=self._range[0], maximum=self._range[1])

    def _on_step(self, memory: Any, state: State, action: jax.Array) -> Transition:
        return memory, *self._inner.step(
            state, jnp.array(self._offset) + jnp.array(self._gain) * action
        )


class ActionNoise(_Wrapper):
    """Adds Gaussian noise of `scale` times each action's range, and clips to the bounds."""

    def __init__(self, env: Env, scale: float = 0.01):
        if not 0 <= scale < math.inf:
            raise UsageError(f"scale must be 0 or more, and finite; got {scale}.")
        super().__init__(env)
        self._bounds, self._scale = np.array(_bounds(env, "ActionNoise")).tolist(), scale

    def _on_step(self, memory: Any, state: State, action: jax.Array) -> Transition:
        # A stream of its own for each episode, each place in the stack of wrappers and each step.
        key = jax.random.wrap_key_data(~state._seed, impl="threefry2x32")
        key = jax.random.fold_in(jax.random.fold_in(key, len(state._memories)), state.steps)
        low, high = jnp.array(self._bounds)
        noisy = action + self._scale * (high - low) * jax.random.normal(key, action.shape)
        noisy = jnp.where(jnp.isfinite(action), jnp.clip(noisy, low, high), action)
        return memory, *self._inner.step(state, noisy)


class FrameStack(_Wrapper):
    """Stacks the last `count` of each observation on a new first axis, oldest first.

    An episode starts with `count` copies of its first. An axis of players stays in front.
    """

    def __init__(self, env: Env, count: int):
        check_count("count", count, 1, 10**4)
        super().__init__(env)
        self._count, self._axis = count, len(env._player_axis)
        self._wrappers = (*env._wrappers, f"FrameStack({{}}, {count})")

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        return OrderedDict(
            (key, x.replace(shape=(*self._player_axis, self._count, *x.shape[self._axis :])))
            for key, x in self._inner.observation_spec().items()
        )

    def _on_first(self, state: State, timestep: TimeStep) -> Transition:
        frames = jax.tree.map(
            lambda x: jnp.stack([x] * self._count, self._axis), timestep.observation
        )
        return frames, state, timestep._replace(observation=frames)

    def _on_step(self, memory: Any, state: State, action: jax.Array) -> Transition:
        def push(old: jax.Array, new: jax.Array) -> jax.Array:
            kept = jax.lax.slice_in_dim(old, 1, None, axis=self._axis)
            return jnp.concatenate([kept, new], self._axis)

        state, timestep = self._inner.step(state, action)
        latest = jax.tree.map(lambda x: jnp.expand_dims(x, self._axis), timestep.observation)
        frames = choose(timestep.first(), latest, jax.tree.map(push, memory, latest))
        return frames, state, timestep._replace(observation=frames)


class EpisodeStatistics(_Wrapper):
    """Adds `episode_return` and `episode_length`, so far, to the metrics. Read them at LAST."""

    _shown = ("episode_return", "episode_length")

    def _on_first(self, state: State, timestep: TimeStep) -> Transition:
        totals = {"episode_return": jnp.zeros(self._player_axis), "episode_length": jnp.int32(0)}
        return totals, state, timestep

    def _on_step(self, memory: Any, state: State, action: jax.Array) -> Transition:
        state, timestep = self._inner.step(state, action)
        totals = {
            "episode_return": memory["episode_return"] + timestep.reward,
            "episode_length": memory["episode_length"] + 1,
        }
        return (
            choose(timestep.first(), self._on_first(state, timestep)[0], totals),
            state,
            timestep,
        )


def wrap(env: Env, action_repeat: int | None = None, frames: int | None = None) -> Env:
    """The usual wrappers for learning from pixels. None leaves one out."""
    env = env if action_repeat is None else ActionRepeat(env, action_repeat)
    return env if frames is None else FrameStack(env, frames)


def unwrap(env: Env) -> tuple[Env, dict[str, int]]:
    """The arguments with which `wrap` gives `env`."""
    counts = {}
    if type(env) is FrameStack:
        counts["frames"], env = env._count, env._inner
    if type(env) is ActionRepeat:
        counts["action_repeat"], env = env._times, env._inner
    return env, counts


def stacked_steps(env: Env) -> int:
    """How many of its own latest steps an observation stacks on its first axis; or else 1."""
    for layer in _layers(env):
        if isinstance(layer, FrameStack):
            return layer._count
        if isinstance(layer, ActionRepeat) and layer._times > 1:
            break
    return 1


def _layers(env: Env) -> Iterator[Env]:
    """The wrappers, outermost first."""
    while isinstance(env, _Wrapper):
        yield env
        env = env._inner


def _bounds(env: Env, wrapper: str) -> tuple[np.ndarray, np.ndarray]:
    spec = env.action_spec()
    if np.any(spec.minimum <= -mujoco.mjMAXVAL) or np.any(spec.maximum >= mujoco.mjMAXVAL):
        raise UsageError(f"{wrapper} needs bounded actions. Give every actuator a ctrlrange.")
    return spec.minimum, spec.maximum
