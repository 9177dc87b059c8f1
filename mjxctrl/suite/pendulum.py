"""Stands in for `dm_control.suite.pendulum`."""

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import frame
from mjxctrl.tasks.suite.pendulum import SwingUp

__all__ = ["Physics", "SwingUp", "swingup"]


class Physics(MutablePhysics):
    def pole_vertical(self) -> float:
        return frame(self, "pole")[2, 2]

    def angular_velocity(self) -> np.ndarray:
        return self.velocity()

    def pole_orientation(self) -> np.ndarray:
        """The cosine and the sine of its angle from upright."""
        return frame(self, "pole")[[2, 0], 2]


swingup = loader("pendulum/swingup", Physics)
