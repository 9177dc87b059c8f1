"""Stands in for `dm_control.suite.walker`."""

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import frame, sensors
from mjxctrl.tasks.suite.walker import Move

__all__ = ["Move", "Physics", "run", "stand", "walk"]


class Physics(MutablePhysics):
    def torso_upright(self) -> float:
        return frame(self, "torso")[2, 2]

    def torso_height(self) -> float:
        return self.named.data.xpos["torso"][2]

    def horizontal_velocity(self) -> float:
        return sensors(self, "torso_subtreelinvel")[0]

    def orientations(self) -> np.ndarray:
        """The cosine and the sine of each body's pitch."""
        return self.data.xmat[1:, [0, 2]].ravel()


stand = loader("walker/stand", Physics)
walk = loader("walker/walk", Physics)
run = loader("walker/run", Physics)
