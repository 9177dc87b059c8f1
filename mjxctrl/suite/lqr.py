"""Stands in for `dm_control.suite.lqr`."""

import math

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.tasks.suite.lqr import Regulate

__all__ = ["Physics", "Regulate", "lqr_2_1", "lqr_6_2"]


class Physics(MutablePhysics):
    def state_norm(self) -> float:
        return math.hypot(*self.get_state())


lqr_2_1 = loader("lqr/lqr_2_1", Physics)
lqr_6_2 = loader("lqr/lqr_6_2", Physics)
