"""Stands in for `dm_control.suite.finger`."""

import math

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import sensors
from mjxctrl.tasks.suite.finger import Spin, Turn

__all__ = ["Physics", "Spin", "Turn", "spin", "turn_easy", "turn_hard"]


class Physics(MutablePhysics):
    def touch(self) -> np.ndarray:
        return np.log1p(sensors(self, "touchtop", "touchbottom"))

    def hinge_velocity(self) -> float:
        return sensors(self, "hinge_velocity").item()

    def tip_position(self) -> np.ndarray:
        return self._from_hinge("tip")

    def target_position(self) -> np.ndarray:
        return self._from_hinge("target")

    def bounded_position(self) -> np.ndarray:
        return np.append(sensors(self, "proximal", "distal"), self.tip_position())

    def velocity(self) -> np.ndarray:
        return sensors(self, *(f"{x}_velocity" for x in ("proximal", "distal", "hinge")))

    def to_target(self) -> np.ndarray:
        return self._from_hinge("target") - self._from_hinge("tip")

    def dist_to_target(self) -> float:
        """From the tip to the target's surface. It is negative inside."""
        return math.hypot(*self.to_target()) - self.named.model.site_size["target", 0]

    def _from_hinge(self, site: str) -> np.ndarray:
        """Along x and z."""
        return (sensors(self, site) - sensors(self, "spinner"))[::2]


spin = loader("finger/spin", Physics)
turn_easy = loader("finger/turn_easy", Physics)
turn_hard = loader("finger/turn_hard", Physics)
