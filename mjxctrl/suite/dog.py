"""Stands in for `dm_control.suite.dog`."""

import math

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import frame, hinge_state, sensors
from mjxctrl.tasks.suite.dog import Fetch, Move, Stand

__all__ = ["Fetch", "Move", "Physics", "Stand", "fetch", "run", "stand", "trot", "walk"]


class Physics(MutablePhysics):
    def torso_pelvis_height(self) -> np.ndarray:
        return self.named.data.xpos[["torso", "pelvis"], 2]

    def z_projection(self) -> np.ndarray:
        """The world's vertical, as the skull, the torso and the pelvis see it: (3, 3)."""
        return self.named.data.xmat[["skull", "torso", "pelvis"], 6:]

    def upright(self) -> np.ndarray:
        """The cosine of the tilt of each of those."""
        return self.z_projection().T[2]

    def center_of_mass_velocity(self) -> np.ndarray:
        return sensors(self, "torso_linvel")

    def torso_com_velocity(self) -> np.ndarray:
        return self.center_of_mass_velocity() @ frame(self, "torso")

    def com_forward_velocity(self) -> float:
        return self.center_of_mass_velocity() @ frame(self, "torso")[:, 0]

    def joint_angles(self) -> np.ndarray:
        return hinge_state(self)[0]

    def joint_velocities(self) -> np.ndarray:
        return hinge_state(self)[1]

    def inertial_sensors(self) -> np.ndarray:
        return sensors(self, "accelerometer", "velocimeter", "gyro")

    def touch_sensors(self) -> np.ndarray:
        return sensors(self, "palm_L", "palm_R", "sole_L", "sole_R")

    def foot_forces(self) -> np.ndarray:
        return sensors(self, "foot_L", "foot_R", "hand_L", "hand_R")

    def ball_in_head_frame(self) -> np.ndarray:
        """Its position and its velocity."""
        ball, head = (
            self.data.object_velocity(*x)[0] for x in (("ball", "geom"), ("head", "site"))
        )
        return np.append(self._from_head("ball"), (ball - head) @ self._head_axes())

    def target_in_head_frame(self) -> np.ndarray:
        return self._from_head("target")

    def ball_to_mouth_distance(self) -> float:
        jaws = self.named.data.site_xpos[["upper_bite", "lower_bite"]]
        return np.linalg.norm(jaws - self.named.data.geom_xpos["ball"], axis=1).mean()

    def ball_to_target_distance(self) -> float:
        return math.dist(*self.named.data.geom_xpos[["ball", "target"]])

    def _head_axes(self) -> np.ndarray:
        return self.named.data.site_xmat["head"].reshape(3, 3)

    def _from_head(self, geom: str) -> np.ndarray:
        data = self.named.data
        return (data.geom_xpos[geom] - data.site_xpos["head"]) @ self._head_axes()


stand = loader("dog/stand", Physics)
walk = loader("dog/walk", Physics)
trot = loader("dog/trot", Physics)
run = loader("dog/run", Physics)
fetch = loader("dog/fetch", Physics)
