"""Stands in for `dm_control.suite.humanoid`."""

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import frame, hinge_state, seen_from, sensors
from mjxctrl.tasks.suite.humanoid import Move

__all__ = ["Move", "Physics", "run", "run_pure_state", "stand", "walk"]


class Physics(MutablePhysics):
    _task = Move  # It names the bodies.

    def torso_upright(self) -> float:
        return float(self.named.data.xmat[self._task.trunk, self._task.trunk_vertical])

    def head_height(self) -> float:
        return self.named.data.xpos["head"][2]

    def center_of_mass_position(self) -> np.ndarray:
        return np.array(self.named.data.subtree_com[self._task.trunk])

    def center_of_mass_velocity(self) -> np.ndarray:
        return sensors(self, f"{self._task.trunk}_subtreelinvel")

    def torso_vertical_orientation(self) -> np.ndarray:
        """The world's vertical, in the trunk's frame."""
        return np.array(frame(self, self._task.trunk)[2])

    def joint_angles(self) -> np.ndarray:
        return hinge_state(self)[0]

    def extremities(self) -> np.ndarray:
        """The hands and the feet, in the trunk's frame."""
        limbs = self.named.data.xpos[list(self._task.limbs)]
        return seen_from(self, self._task.trunk, limbs).ravel()


stand = loader("humanoid/stand", Physics)
walk = loader("humanoid/walk", Physics)
run = loader("humanoid/run", Physics)
run_pure_state = loader("humanoid/run_pure_state", Physics)
