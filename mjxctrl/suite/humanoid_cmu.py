"""Stands in for `dm_control.suite.humanoid_CMU`."""

from mjxctrl.suite import humanoid
from mjxctrl.suite.loading import loader
from mjxctrl.tasks.suite.humanoid_cmu import Move

__all__ = ["Move", "Physics", "run", "stand", "walk"]


class Physics(humanoid.Physics):
    _task = Move

    def thorax_upright(self) -> float:
        return self.torso_upright()


stand = loader("humanoid_CMU/stand", Physics)
walk = loader("humanoid_CMU/walk", Physics)
run = loader("humanoid_CMU/run", Physics)
