"""Stands in for `dm_control.suite.reacher`."""

import math

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.tasks.suite.reacher import Reach

__all__ = ["Physics", "Reach", "easy", "hard"]


class Physics(MutablePhysics):
    def finger_to_target(self) -> np.ndarray:
        finger, target = self.named.data.geom_xpos[["finger", "target"], :2]
        return target - finger

    def finger_to_target_dist(self) -> float:
        return math.hypot(*self.finger_to_target())


easy = loader("reacher/easy", Physics)
hard = loader("reacher/hard", Physics)
