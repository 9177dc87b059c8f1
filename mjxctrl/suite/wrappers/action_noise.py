"""Stands in for `dm_control.suite.wrappers.action_noise`."""

import dm_env
import numpy as np
from numpy.typing import ArrayLike

from mjxctrl.composer.environment import check_action
from mjxctrl.composer.wrappers import check_noise
from mjxctrl.suite.wrappers import base

__all__ = ["Wrapper"]


class Wrapper(base.Wrapper):
    """Adds Gaussian noise of `scale` times each action's range, from `task.random`, and clips."""

    def __init__(self, env: dm_env.Environment, scale: float = 0.01):
        check_noise(scale)
        super().__init__(env)
        self._spec, self._scale = base.finite_bounds(env), scale

    def step(self, action: ArrayLike) -> dm_env.TimeStep:
        low, high, shape = self._spec.minimum, self._spec.maximum, self._spec.shape
        check_action(action := np.asarray(action), shape)
        noisy = action + self._scale * (high - low) * self._env.task.random.standard_normal(shape)
        return self._env.step(np.where(np.isfinite(action), np.clip(noisy, low, high), action))
