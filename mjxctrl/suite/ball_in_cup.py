"""Stands in for `dm_control.suite.ball_in_cup`."""

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.tasks.suite.ball_in_cup import Catch

__all__ = ["Catch", "Physics", "catch"]


class Physics(MutablePhysics):
    def ball_to_target(self) -> np.ndarray:
        """Along x and z."""
        return (self.named.data.site_xpos["target"] - self.named.data.xpos["ball"])[::2]

    def in_target(self) -> float:
        """1 if the whole ball is inside, and else 0."""
        room = self.named.model.site_size["target", ::2] - self.named.model.geom_size["ball", 0]
        return float((np.abs(self.ball_to_target()) < room).all())


catch = loader("ball_in_cup/catch", Physics)
