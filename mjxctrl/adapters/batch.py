"""The jitted functions behind a vector environment. Its copies share them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnasium.vector import AutoresetMode

from mjxctrl.adapters import spaces
from mjxctrl.composer.environment import (
    Environment,
    compiled_task,
    restart,
)
from mjxctrl.composer.state import EpisodeSeed, State, next_episode
from mjxctrl.physics.transforms.options import compiler_options
from mjxctrl.physics.transforms.subsets import where_needed
from mjxctrl.timestep import TimeStep


class Seen(NamedTuple):
    observation: Any
    metrics: dict[str, Any]


class Step(NamedTuple):
    reward: Any
    terminated: Any
    truncated: Any
    status: Any
    reached: Seen  # Where the step led. After a same-step restart, the next start is seen instead.


class Batch:
    def __init__(self, env: Environment, flat_observation: bool, autoreset_mode: AutoresetMode):
        self._env, self._flat, self._mode = env, flat_observation, autoreset_mode
        self.start_all = jax.jit(jax.vmap(self._start))
        self.restart_some = jax.jit(jax.vmap(self._restart_if))
        self.step_all = jax.jit(
            jax.vmap(self._step), donate_argnums=0, compiler_options=compiler_options()
        )

    def _see(self, state: State, timestep: TimeStep) -> Seen:
        return Seen(spaces.convert(jnp, self._env, timestep.observation, self._flat), state.metrics)

    def _start(self, seed: EpisodeSeed) -> tuple[State, Seen]:
        state, timestep = restart(self._env, seed)
        return state, self._see(state, timestep)

    def _restart_if(
        self, needed: jax.Array, seed: EpisodeSeed, otherwise: tuple[State, Seen]
    ) -> tuple[State, Seen]:
        return where_needed(
            needed, self._start, seed, otherwise, compiled_task(self._env).backend.parallelism
        )

    def _step(self, state: State, action: jax.Array) -> tuple[State, Seen, Step]:
        state, timestep = self._env.step(state, action)
        now, terminated = self._see(state, timestep), timestep.discount == 0
        step = Step(timestep.reward, terminated, timestep.last() & ~terminated, state.status, now)
        if self._mode == AutoresetMode.SAME_STEP:
            state, now = self._restart_if(timestep.last(), next_episode(state), (state, now))
        return state, now, step
