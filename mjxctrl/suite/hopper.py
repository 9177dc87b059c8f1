"""Stands in for `dm_control.suite.hopper`."""

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import sensors
from mjxctrl.tasks.suite.hopper import Hop

__all__ = ["Hop", "Physics", "hop", "stand"]


class Physics(MutablePhysics):
    def height(self) -> float:
        """Of the torso above the foot."""
        torso, foot = self.named.data.xipos[["torso", "foot"], "z"]
        return torso - foot

    def speed(self) -> float:
        """Of the centre of mass, forward."""
        return sensors(self, "torso_subtreelinvel")[0]

    def touch(self) -> np.ndarray:
        return np.log1p(sensors(self, "touch_toe", "touch_heel"))


stand = loader("hopper/stand", Physics)
hop = loader("hopper/hop", Physics)
