"""Stands in for `dm_control.suite.swimmer`."""

import math

import mujoco
import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import frame, sensors_of_kind
from mjxctrl.tasks.suite.swimmer import Swim

__all__ = ["Physics", "Swim", "swimmer", "swimmer6", "swimmer15"]

_SPEEDS = mujoco.mjtSensor.mjSENS_VELOCIMETER, mujoco.mjtSensor.mjSENS_GYRO


class Physics(MutablePhysics):
    def nose_to_target(self) -> np.ndarray:
        """In the head's frame."""
        nose, target = self.named.data.geom_xpos[["nose", "target"]]
        return (target - nose) @ frame(self, "head")[:, :2]

    def nose_to_target_dist(self) -> float:
        return math.hypot(*self.nose_to_target())

    def body_velocities(self) -> np.ndarray:
        """For each link in its own frame: along x, along y, and about z."""
        linear, angular = (sensors_of_kind(self, x).reshape(-1, 3) for x in _SPEEDS)
        return np.hstack([linear[:, :2], angular[:, 2:]]).ravel()

    def joints(self) -> np.ndarray:
        return self.position()[3:]


swimmer6 = loader("swimmer/swimmer6", Physics)
swimmer15 = loader("swimmer/swimmer15", Physics)
swimmer = loader("swimmer/swimmer6", Physics, "swimmer", n_links=3)
