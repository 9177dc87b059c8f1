"""What the stateful wrappers share."""

import abc
from collections import OrderedDict
from collections.abc import Mapping
from typing import TypeVar

import dm_env
import numpy as np
from dm_env import specs
from numpy.typing import ArrayLike

from mjxctrl.errors import UsageError

STATE_KEY = "state"
"""The key of the wrapped environment's observation, if that is a bare array."""

Entry = TypeVar("Entry")


class Wrapper(dm_env.Environment):
    """Changes nothing. Other attributes, such as `physics`, are the wrapped environment's."""

    def __init__(self, env: dm_env.Environment):
        self._env = env

    def reset(self) -> dm_env.TimeStep:
        return self._env.reset()

    def step(self, action: ArrayLike) -> dm_env.TimeStep:
        return self._env.step(action)

    def action_spec(self) -> specs.Array:
        return self._env.action_spec()

    def observation_spec(self) -> Mapping[str, specs.Array]:
        return self._env.observation_spec()

    def reward_spec(self) -> specs.Array:
        return self._env.reward_spec()

    def discount_spec(self) -> specs.Array:
        return self._env.discount_spec()

    def close(self) -> None:
        self._env.close()

    def __getattr__(self, name: str) -> object:
        if name == "_env" or name.startswith("__"):  # A copy must not take the inner one's hooks.
            raise AttributeError(name)
        return getattr(self._env, name)


class AddsObservation(Wrapper):
    """Observes one more array, under `key`: after the others, or `alone`."""

    def __init__(self, env: dm_env.Environment, key: str, alone: bool):
        super().__init__(env)
        self._key, self._alone = key, alone
        others = env.observation_spec()
        if not isinstance(others, specs.Array | Mapping):
            raise UsageError(
                f"The observation must be an array or a mapping; got {type(others).__name__}."
            )
        if key in self._kept(others):
            raise UsageError(f"There is already an observation {key!r}. Give another key.")
        example = self._observe()
        self._spec = self._kept(others) | {key: specs.Array(example.shape, example.dtype, key)}

    def reset(self) -> dm_env.TimeStep:
        return self._extended(self._env.reset())

    def step(self, action: ArrayLike) -> dm_env.TimeStep:
        return self._extended(self._env.step(action))

    def observation_spec(self) -> Mapping[str, specs.Array]:
        return self._spec

    @abc.abstractmethod
    def _observe(self) -> np.ndarray: ...

    def _extended(self, timestep: dm_env.TimeStep) -> dm_env.TimeStep:
        added = {self._key: self._observe()}
        return timestep._replace(observation=self._kept(timestep.observation) | added)

    def _kept(self, others: Entry | Mapping[str, Entry]) -> OrderedDict[str, Entry]:
        if self._alone:
            return OrderedDict()
        return OrderedDict(others if isinstance(others, Mapping) else {STATE_KEY: others})


def finite_bounds(env: dm_env.Environment) -> specs.BoundedArray:
    """The action's spec."""
    spec = env.action_spec()
    if not (
        isinstance(spec, specs.BoundedArray) and np.isfinite(spec.maximum - spec.minimum).all()
    ):
        raise UsageError(f"This wrapper needs one action with finite bounds; got {spec}.")
    return spec
