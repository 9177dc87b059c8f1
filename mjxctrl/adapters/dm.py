"""dm_env's interface, as dm_control has it."""

from collections import OrderedDict
from typing import Any

import dm_env
import jax
import numpy as np
from dm_env import specs
from numpy.typing import ArrayLike

from mjxctrl.adapters.stateful import Outcome, make_stateful
from mjxctrl.composer.env import Env
from mjxctrl.physics.rendering import show_reward


class DmEnvironment(dm_env.Environment):
    """Observations and specs are float64, and on the `mujoco` backend so is all the arithmetic."""

    def __init__(self, env: Env, seed: int | None, visualize_reward: bool):
        self._stateful = make_stateful(env, float64=env.backend == "mujoco")
        self._stateful.seed(seed)
        self._visualize_reward = visualize_reward
        self.physics, self.task = self._stateful.physics, env.task
        with jax.enable_x64():
            self._action_spec, self._observation_spec = env.action_spec(), env.observation_spec()

    def reset(self) -> dm_env.TimeStep:
        return dm_env.restart(self._observation(self._stateful.reset()))

    def step(self, action: ArrayLike) -> dm_env.TimeStep:
        if self._stateful.needs_reset:
            return self.reset()
        outcome = self._stateful.step(action)
        step_type, reward, discount, _ = outcome.timestep
        return dm_env.TimeStep(
            dm_env.StepType(int(step_type)),
            np.float64(reward),
            float(discount),
            self._observation(outcome),
        )

    def action_spec(self) -> specs.BoundedArray:
        return self._action_spec

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        return self._observation_spec.copy()

    def control_timestep(self) -> float:
        return self._stateful.env.control_timestep

    def _observation(self, outcome: Outcome) -> OrderedDict[str, Any]:
        if self._visualize_reward:
            show_reward(self.physics.model, float(outcome.timestep.reward))
        values = outcome.timestep.observation
        return OrderedDict(
            (key, np.asarray(values[key], spec.dtype))
            for key, spec in self._observation_spec.items()
        )


def to_dm_env(
    env: Env, *, seed: int | None = None, visualize_reward: bool = False
) -> DmEnvironment:
    """A stateful NumPy `dm_env.Environment`, with `control_timestep()` and a mutable `physics`.

    A non-finite action or a divergence raises `PhysicsError`.
    """
    return DmEnvironment(env, seed, visualize_reward)
