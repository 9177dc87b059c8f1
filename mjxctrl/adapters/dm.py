"""dm_env's interface, as dm_control has it."""

from collections import OrderedDict
from typing import Any

import dm_env
import jax
import numpy as np
from dm_env import specs
from numpy.typing import ArrayLike

from mjxctrl.adapters.dm_task import dm_task
from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.adapters.programs import Result
from mjxctrl.adapters.seeds import EpisodeSeeds, Seed
from mjxctrl.adapters.stateful import make_stateful
from mjxctrl.composer.environment import Environment
from mjxctrl.rendering.renderer import show_reward


class DmEnvironment(dm_env.Environment):
    """Observations and specs are float64, and on the `mujoco` backend so is all the arithmetic."""

    def __init__(
        self,
        env: Environment,
        seed: Seed,
        visualize_reward: bool,
        physics_class: type[MutablePhysics],
    ):
        self._seeds = EpisodeSeeds(seed)
        self._stateful = make_stateful(
            env, float64=env.backend == "mujoco", physics_class=physics_class
        )
        self.physics, self.task = self._stateful.physics, dm_task(self._stateful, self._seeds)
        self.task.visualize_reward = bool(visualize_reward)
        with jax.enable_x64():
            self._action_spec, self._observation_spec = env.action_spec(), env.observation_spec()

    @property
    def random_state(self) -> np.random.RandomState:
        """Composer's name for `task.random`."""
        return self._seeds.random

    def reset(self) -> dm_env.TimeStep:
        stateful = self._stateful
        stateful.next_seed = stateful.next_seed._replace(seed=self._seeds.current())
        try:
            outcome = stateful.reset()
        finally:  # A start that fails is not drawn again.
            self._seeds.advance(np.asarray(stateful.next_seed.seed))
        if self.task.visualize_reward:
            self._show(self.task.get_reward(self.physics))
        return dm_env.restart(self._observation(outcome))

    def step(self, action: ArrayLike) -> dm_env.TimeStep:
        if self._stateful.needs_reset:
            return self.reset()
        outcome = self._stateful.step(action)
        step_type, reward, discount, _ = outcome.timestep
        if "get_reward" in vars(self.task):  # The user has replaced it.
            reward = self.task.get_reward(self.physics)  # type: ignore[assignment]
        if self.task.visualize_reward:
            self._show(reward)
        return dm_env.TimeStep(
            dm_env.StepType(int(step_type)),
            *self._score(reward, discount),
            self._observation(outcome),
        )

    def action_spec(self) -> Any:
        return self._action_spec

    def observation_spec(self) -> Any:
        return self._observation_spec.copy()

    def control_timestep(self) -> float:
        return self._stateful.env.control_timestep

    def _show(self, reward: ArrayLike) -> None:
        show_reward(self.physics.model, float(np.ravel(reward)[0]))

    def _score(self, reward: Any, discount: Any) -> tuple[Any, Any]:
        return np.float64(reward), float(discount)

    def _observation(self, outcome: Result) -> Any:
        values = outcome.timestep.observation
        return OrderedDict(
            (key, np.asarray(values[key], spec.dtype))
            for key, spec in self._observation_spec.items()
        )


class _ForPlayers(DmEnvironment):
    """As dm_control's soccer: lists with an entry a player, and float32 rewards and discount."""

    def action_spec(self) -> list[specs.BoundedArray]:
        spec = self._action_spec
        bounds = (np.broadcast_to(x, spec.shape) for x in (spec.minimum, spec.maximum))
        return [
            spec.replace(shape=spec.shape[1:], minimum=low, maximum=high)
            for low, high in zip(*bounds, strict=True)
        ]

    def observation_spec(self) -> list[OrderedDict[str, specs.Array]]:
        blank = {key: spec.generate_value() for key, spec in self._observation_spec.items()}
        return [
            OrderedDict((key, specs.Array(x.shape, x.dtype, key)) for key, x in own.items())
            for own in self._split(blank)
        ]

    def reward_spec(self) -> list[specs.Array]:
        return [specs.Array((), np.float32, "reward") for _ in range(self._action_spec.shape[0])]

    def discount_spec(self) -> specs.Array:
        return specs.Array((), np.float32, "discount")

    def _score(self, reward: Any, discount: Any) -> tuple[Any, Any]:
        return [np.array(x, np.float32) for x in reward], np.array(discount, np.float32)

    def _observation(self, outcome: Result) -> list[OrderedDict[str, np.ndarray]]:
        return self._split(super()._observation(outcome))

    def _split(self, observation: dict[str, np.ndarray]) -> list[OrderedDict[str, np.ndarray]]:
        task = self._stateful.env.task
        return [
            OrderedDict(task.dm_env_observation(i, {k: x[i, ...] for k, x in observation.items()}))
            for i in range(self._action_spec.shape[0])
        ]


def with_physics(
    env: Environment, seed: Seed, visualize_reward: bool, physics_class: type[MutablePhysics]
) -> DmEnvironment:
    kind = DmEnvironment if env.num_players is None else _ForPlayers
    return kind(env, seed, visualize_reward, physics_class)


def to_dm_env(
    env: Environment, *, seed: Seed = None, visualize_reward: bool = False
) -> DmEnvironment:
    """A stateful NumPy `dm_env.Environment`, with `control_timestep()` and a mutable `physics`.

    If the task has players, actions, rewards, observations and their specs are lists with an entry
    for each. A non-finite action or a divergence raises `PhysicsError`.
    """
    return with_physics(env, seed, visualize_reward, MutablePhysics)
