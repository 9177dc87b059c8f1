"""Stands in for `dm_control.suite.point_mass`."""

import math

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.tasks.suite.point_mass import Steer

__all__ = ["Physics", "Steer", "easy", "hard"]


class Physics(MutablePhysics):
    def mass_to_target(self) -> np.ndarray:
        mass, target = self.named.data.geom_xpos[["pointmass", "target"]]
        return target - mass

    def mass_to_target_dist(self) -> float:
        return math.hypot(*self.mass_to_target())


easy = loader("point_mass/easy", Physics)
hard = loader("point_mass/hard", Physics)
