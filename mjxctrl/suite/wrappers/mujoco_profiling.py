"""Stands in for `dm_control.suite.wrappers.mujoco_profiling`."""

import dm_env
import mujoco
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.suite.wrappers import base
from mjxctrl.suite.wrappers.base import STATE_KEY

__all__ = ["STATE_KEY", "Wrapper"]


class Wrapper(base.AddsObservation):
    """Observes the seconds that C MuJoCo has spent stepping in this episode, and its substeps."""

    def __init__(self, env: dm_env.Environment, observation_key: str = "step_timing"):
        super().__init__(env, observation_key, alone=False)

    def _observe(self) -> np.ndarray:
        return np.array([self._timer().duration, self._timer().number], float)

    def _extended(self, timestep: dm_env.TimeStep) -> dm_env.TimeStep:
        timer = self._timer()
        if timestep.first():
            timer.duration, timer.number = 0, 0
        elif not timer.number:
            raise UsageError(
                "This environment does not step its own MjData, so MuJoCo's timer is empty. It "
                'works for the suite\'s tasks with backend="mujoco". Time env.step instead.'
            )
        return super()._extended(timestep)

    def _timer(self) -> mujoco.MjTimerStat:
        return self._env.physics.data.timer[mujoco.mjtTimer.mjTIMER_STEP]
