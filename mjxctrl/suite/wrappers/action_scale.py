"""Stands in for `dm_control.suite.wrappers.action_scale`."""

import dm_env
import numpy as np
from dm_env import specs
from numpy.typing import ArrayLike

from mjxctrl.composer.environment import check_action
from mjxctrl.composer.wrappers import checked_range
from mjxctrl.suite.wrappers import base

__all__ = ["Wrapper"]


class Wrapper(base.Wrapper):
    """Takes actions in [minimum, maximum], and maps them linearly to the environment's bounds."""

    def __init__(self, env: dm_env.Environment, minimum: ArrayLike, maximum: ArrayLike):
        super().__init__(env)
        self._inner = inner = base.finite_bounds(env)
        low, high = checked_range(minimum, maximum, inner.shape)
        dtype = np.result_type(low, high, inner.dtype)
        self._spec = inner.replace(minimum=minimum, maximum=maximum, dtype=dtype)
        self._low, self._gain = low, (inner.maximum - inner.minimum) / (high - low)

    def action_spec(self) -> specs.BoundedArray:
        return self._spec

    def step(self, action: ArrayLike) -> dm_env.TimeStep:
        check_action(action := np.asarray(action), self._spec.shape)
        mapped = np.asarray(self._inner.minimum + (action - self._low) * self._gain)
        return self._env.step(mapped.astype(self._inner.dtype))
