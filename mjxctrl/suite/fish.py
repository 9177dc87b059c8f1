"""Stands in for `dm_control.suite.fish`."""

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import frame, hinge_state, sensors
from mjxctrl.tasks.suite.fish import Swim, Upright

__all__ = ["Physics", "Swim", "Upright", "swim", "upright"]


class Physics(MutablePhysics):
    def upright(self) -> float:
        return frame(self, "torso")[2, 2]

    def torso_velocity(self) -> np.ndarray:
        return sensors(self, "velocimeter", "gyro")

    def joint_angles(self) -> np.ndarray:
        return hinge_state(self)[0]

    def joint_velocities(self) -> np.ndarray:
        return hinge_state(self)[1]

    def mouth_to_target(self) -> np.ndarray:
        """In the mouth's frame."""
        mouth, target = self.named.data.geom_xpos[["mouth", "target"]]
        return (target - mouth) @ self.named.data.geom_xmat["mouth"].reshape(3, 3)


upright = loader("fish/upright", Physics)
swim = loader("fish/swim", Physics)
