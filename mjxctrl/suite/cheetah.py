"""Stands in for `dm_control.suite.cheetah`."""

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import sensors
from mjxctrl.tasks.suite.cheetah import Run

__all__ = ["Physics", "Run", "run"]


class Physics(MutablePhysics):
    def speed(self) -> float:
        """Of the centre of mass, forward."""
        return sensors(self, "torso_subtreelinvel")[0]


run = loader("cheetah/run", Physics)
