"""Gymnasium's vector interface, over one jitted batch."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mjxctrl import errors
from mjxctrl.adapters import spaces
from mjxctrl.adapters.batch import Batch, Seen
from mjxctrl.adapters.seeds import seed_data
from mjxctrl.adapters.stateful import advise, describe
from mjxctrl.adapters.viewer import Window
from mjxctrl.composer.environment import (
    Environment,
    compiled_task,
    require_single_agent,
    shared,
)
from mjxctrl.composer.state import EpisodeSeed, has_ended, next_episode
from mjxctrl.errors import UsageError, check_count, unknown
from mjxctrl.forks import refuse_if_forked
from mjxctrl.physics import exchange
from mjxctrl.physics.physics import most_contacts, overrides_of
from mjxctrl.rendering.renderer import camera_id


class GymnasiumVectorEnv(VectorEnv[Any, Any, Any]):
    def __init__(
        self,
        env: Environment,
        num_envs: int,
        autoreset_mode: AutoresetMode,
        flat_observation: bool,
        jax_arrays: bool,
        render_mode: str | None,
        picture: dict[str, Any],
    ):
        self.num_envs, self.render_mode, self.autoreset_mode = num_envs, render_mode, autoreset_mode
        self.metadata = spaces.metadata(env, render_mode) | {"autoreset_mode": autoreset_mode}
        self.single_action_space = spaces.action_space(env)
        self.single_observation_space = spaces.observation_space(env, flat_observation)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._env, self._flat, self._jax_arrays, self._picture = (
            env,
            flat_observation,
            jax_arrays,
            picture,
        )
        self._states: Any = None
        self._now: Any = None
        self._window: Window | None = None

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        seeds, mask = self._seeds(seed), (options or {}).get("reset_mask")
        if mask is None:
            self._states, self._now = self._batch.start_all(seeds)
        else:
            self._require_episodes()
            if np.shape(mask) != (self.num_envs,) or np.asarray(mask).dtype != bool:
                raise UsageError(f"reset_mask must be booleans of shape ({self.num_envs},).")
            self._states, self._now = self._batch.restart_some(
                mask, seeds, (self._states, self._now)
            )
        return self._hand_out(self._states.status + 0, mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._require_episodes()
        if np.shape(actions) != self.action_space.shape:
            raise UsageError(
                f"The actions must have shape {self.action_space.shape}; got {np.shape(actions)}."
            )
        if self.autoreset_mode == AutoresetMode.DISABLED and np.any(has_ended(self._states)):
            raise gymnasium.error.ResetNeeded(
                "Some episodes have ended. Call "
                'reset(options={"reset_mask": terminated | truncated}).'
            )
        self._states, self._now, step = self._batch.step_all(
            self._states, jnp.asarray(actions, float)
        )
        observation, info = self._hand_out(step.status)
        reward, terminated, truncated = self._export(step[:3])
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            info |= self._finals(step.reached, terminated | truncated)
        return observation, reward, terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        """An image of every environment; a window shows the first."""
        self._require_episodes()
        states = jax.device_get(self._states)
        each = (jax.tree.map(lambda x, i=i: x[i], states) for i in range(self.num_envs))
        if self.render_mode == "rgb_array":
            return tuple(self._env.render(state, **self._picture) for state in each)
        if self.render_mode == "human":
            physics = next(each).physics
            self._window = self._window or Window(
                *exchange.to_mujoco(physics), self._picture["camera"]
            )
            exchange.load(physics, self._window.model, self._window.data, overrides_of(physics))
            self._window.show(self._env.control_timestep)
        return None

    def close_extras(self, **_: Any) -> None:
        if self._window:
            self._window.close()

    def __getstate__(self) -> dict[str, object]:
        arrays = jax.device_get({"_states": self._states, "_now": self._now})
        return vars(self) | arrays | {"_window": None}

    @property
    def _batch(self) -> Batch:
        refuse_if_forked()
        return shared(self._env, Batch, self._flat, self.autoreset_mode)

    def _seeds(self, seed: int | Sequence[int | None] | None) -> EpisodeSeed:
        """An environment that is given no seed goes on with its own sequence of episodes."""
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        given = [None] * self.num_envs if seed is None else list(seed)
        if len(given) != self.num_envs:
            raise UsageError(f"Give one seed, or a list of {self.num_envs}; got {len(given)}.")
        fresh = EpisodeSeed(np.stack([seed_data(x) for x in given]), np.zeros(len(given), np.int32))
        if self._states is None:
            return fresh
        own, goes_on = next_episode(self._states), np.array([x is None for x in given])
        seeds = np.where(goes_on[:, None], own.seed, fresh.seed)
        return EpisodeSeed(seeds, np.where(goes_on, own.episode, fresh.episode), memory=own.memory)

    def _require_episodes(self) -> None:
        if self._states is None:
            raise gymnasium.error.ResetNeeded(
                "No episodes are running. Call reset() without a mask."
            )

    def _export(self, arrays: Any) -> Any:
        return arrays if self._jax_arrays else jax.tree.map(np.array, arrays)

    def _hand_out(self, status: jax.Array, mask: Any = None) -> tuple[Any, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        (observation, metrics), status = self._export((self._now, status))
        info = _with_masks(metrics, np.ones(self.num_envs, bool) if mask is None else mask)
        if self._jax_arrays or status.any():  # A test of a JAX array would wait for the device.
            info |= _with_masks({"status": status}, status != 0)
        if not self._jax_arrays and status.any():
            flags, backend = np.bitwise_or.reduce(status), compiled_task(self._env).backend
            advice = advise(backend, flags, most_contacts(self._states.physics))
            message = f'Some environments raised {describe(flags)}: see info["status"].{advice}'
            errors.warn(message, RuntimeWarning)
        return observation, info

    def _finals(self, reached: Seen, ended: Any) -> dict[str, Any]:
        if not (self._jax_arrays or ended.any()):
            return {}
        final_obs, metrics = self._export(reached)
        if not self._jax_arrays:
            whole, final_obs = final_obs, np.full(self.num_envs, None)
            for i in np.flatnonzero(ended):
                final_obs[i] = jax.tree.map(lambda x, i=i: x[i, ...], whole)
        return _with_masks(
            {"final_obs": final_obs, "final_info": _with_masks(metrics, ended)}, ended
        )


def _with_masks(values: dict[str, Any], mask: Any) -> dict[str, Any]:
    """Gymnasium pairs each entry "x" of a vector's info with "_x", which says who has it."""
    return dict(values) | {f"_{key}": mask for key in values}


def to_gymnasium_vector(
    env: Environment,
    num_envs: int,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    flat_observation: bool = True,
    jax_arrays: bool = False,
    render_mode: str | None = None,
    camera: int | str | None = None,
    height: int = 240,
    width: int = 320,
) -> GymnasiumVectorEnv:
    """A `gymnasium.vector.VectorEnv` that steps all its environments in one jitted call.

    A non-finite action or a divergence terminates that environment alone, with a warning and its
    flags in `info["status"]`. The other options are those of `to_gymnasium`.

    Args:
      env: Any environment.
      num_envs: The size of the batch.
      autoreset_mode: Any of Gymnasium's three.
      jax_arrays: Hands out JAX arrays, and never waits for the device. `info` then always has
        "status", and in same-step mode "final_obs" is a whole batch, valid where "_final_obs" is.
    """
    require_single_agent(env, "Gymnasium")
    check_count("num_envs", num_envs, 1, 2**20)
    modes = {mode.value: mode for mode in AutoresetMode}
    mode = modes.get(autoreset_mode) if isinstance(autoreset_mode, str) else autoreset_mode
    if not isinstance(mode, AutoresetMode):
        raise unknown("autoreset_mode", autoreset_mode, modes)
    picture = {
        "camera": camera_id(compiled_task(env).backend.mj_model, camera),
        "height": height,
        "width": width,
    }
    return GymnasiumVectorEnv(
        env, num_envs, mode, flat_observation, jax_arrays, render_mode, picture
    )
