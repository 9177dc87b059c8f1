"""The interface that the learners of Brax and MuJoCo Playground expect. It imports neither."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import chex
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.adapters import spaces
from mjxctrl.composer.environment import Environment, compiled_task, require_single_agent
from mjxctrl.composer.state import State
from mjxctrl.errors import UsageError
from mjxctrl.timestep import TimeStep

Observation: TypeAlias = jax.Array | dict[str, jax.Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Simulation:
    """Our whole `state`, which also reads as its `mjx.Data` does: `.qpos`, `.xpos` and so on."""

    state: State

    def __getattr__(self, name: str) -> jax.Array:
        if name == "state" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.state.physics.data, {"q": "qpos", "qd": "qvel"}.get(name, name))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class BraxState:
    """Brax says `pipeline_state` where Playground says `data`, and this has both names."""

    pipeline_state: Simulation
    obs: Observation
    reward: jax.Array
    done: jax.Array
    metrics: dict[str, jax.Array]
    info: dict[str, chex.ArrayTree]

    @property
    def data(self) -> Simulation:
        return self.pipeline_state

    def replace(self, **changes: object) -> BraxState:
        renamed = {"pipeline_state" if name == "data" else name: x for name, x in changes.items()}
        return dataclasses.replace(self, **renamed)  # type: ignore[arg-type]


class BraxEnv:
    """As there, a step never resets, and the learner's own wrapper applies the time limit."""

    def __init__(self, env: Environment, flat_observation: bool):
        self.env, self._flat = env, flat_observation
        self.backend, self.episode_length = env.backend, env.episode_length
        self.dt, self.sim_dt = env.control_timestep, self.mj_model.opt.timestep
        self.n_substeps = round(self.dt / self.sim_dt)

    @property
    def unwrapped(self) -> BraxEnv:
        return self

    @property
    def mj_model(self) -> mujoco.MjModel:
        return compiled_task(self.env).backend.read_only_model

    @property
    def mjx_model(self) -> mjx.Model:
        """A learner's `randomization_fn` asks for this, and its changes would have no effect."""
        raise UsageError(
            "The model cannot be swapped from outside. In place of a randomization_fn, use "
            "mjxctrl.load(..., vary=...). To read the model, use mj_model."
        )

    sys = mjx_model

    @property
    def action_size(self) -> int:
        return int(np.prod(self.env.action_spec().shape))

    @functools.cached_property
    def observation_size(self) -> int | dict[str, tuple[int, ...]]:
        seen = jax.eval_shape(self.reset, jax.ShapeDtypeStruct((2,), np.uint32)).obs
        if isinstance(seen, Mapping):
            return {key: x.shape for key, x in seen.items()}
        return int(seen.shape[-1])

    def reset(self, rng: jax.Array) -> BraxState:
        state, timestep = self.env.reset(rng)
        zero, metrics = jnp.zeros_like(timestep.reward), _scalars(state.metrics)
        info: dict[str, chex.ArrayTree] = {"status": state.status}
        return BraxState(Simulation(state), self._observe(timestep), zero, zero, metrics, info)

    def step(self, state: BraxState, action: jax.Array) -> BraxState:
        shaped = jnp.reshape(action, self._action_shape)
        own, timestep = self.env.step(state.pipeline_state.state.continued(), shaped)
        is_truncated = compiled_task(self.env).truncated(own.physics)
        return BraxState(
            Simulation(own),
            self._observe(timestep),
            timestep.reward,
            ((timestep.discount == 0) | is_truncated).astype(timestep.reward.dtype),
            state.metrics | _scalars(own.metrics),
            state.info | {"status": own.status},
        )

    def render(
        self,
        trajectory: Sequence[BraxState | Simulation],
        height: int = 240,
        width: int = 320,
        camera: int | str | None = None,
        *others: object,
    ) -> list[np.ndarray]:
        """Playground's wrappers also pass its scene options, which must be None."""
        if any(x is not None for x in others):
            raise UsageError("Scene options are not supported. Draw env.to_mujoco(state) yourself.")
        moments = (x.data if isinstance(x, BraxState) else x for x in trajectory)
        return [self.env.render(x.state, camera, height, width) for x in moments]

    @functools.cached_property
    def _action_shape(self) -> tuple[int, ...]:
        return self.env.action_spec().shape

    def _observe(self, timestep: TimeStep) -> Observation:
        seen = spaces.convert(jnp, self.env, timestep.observation, self._flat)
        return dict(seen) if isinstance(seen, Mapping) else seen


def _scalars(metrics: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
    """The learners sum each metric over an episode, as one real number."""
    return {
        f"{name}/{i}" if x.ndim else name: entry
        for name, x in metrics.items()
        for i, entry in enumerate(x.astype(float).ravel())
    }


def to_brax(env: Environment, *, flat_observation: bool = True) -> BraxEnv:
    """A pure environment as Brax and MuJoCo Playground define one, for their learners and wrappers.

    Give the learner its `episode_length`. `done` is the task's own ending, and `info["status"]` has
    the flags. With `flat_observation=False`, `obs` is a dict.
    """
    require_single_agent(env, "Brax")
    return BraxEnv(env, flat_observation)
