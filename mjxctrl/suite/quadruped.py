"""Stands in for `dm_control.suite.quadruped`."""

import math

import mujoco
import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import frame, hinge_state, seen_from, sensors, sensors_of_kind
from mjxctrl.tasks.suite.quadruped import Escape, Fetch, Move

__all__ = ["Escape", "Fetch", "Move", "Physics", "escape", "fetch", "run", "walk"]

_SENSOR = mujoco.mjtSensor
_TOES = [f"toe_{x}" for x in ("front_left", "back_left", "back_right", "front_right")]


class Physics(MutablePhysics):
    def torso_upright(self) -> np.ndarray:
        return np.array(frame(self, "torso")[2, 2])

    def torso_velocity(self) -> np.ndarray:
        return sensors(self, "velocimeter")

    def egocentric_state(self) -> np.ndarray:
        return np.concatenate([*hinge_state(self), self.data.act])

    def toe_positions(self) -> np.ndarray:
        return seen_from(self, "torso", self.named.data.xpos[_TOES])

    def force_torque(self) -> np.ndarray:
        return np.arcsinh(sensors_of_kind(self, _SENSOR.mjSENS_FORCE, _SENSOR.mjSENS_TORQUE))

    def imu(self) -> np.ndarray:
        return sensors(self, "imu_accel", "imu_gyro")

    def rangefinder(self) -> np.ndarray:
        """From 0 to 1, which a ray gives that hits nothing."""
        distances = sensors_of_kind(self, _SENSOR.mjSENS_RANGEFINDER)
        return np.where(distances < 0, 1, np.tanh(distances))

    def origin_distance(self) -> np.ndarray:
        return np.array(math.hypot(*self.named.data.site_xpos["workspace"]))

    def origin(self) -> np.ndarray:
        return seen_from(self, "torso", np.zeros(3))

    def ball_state(self) -> np.ndarray:
        """Its position, its velocity and its spin, in the torso's frame."""
        data = self.named.data
        velocity, spin = data.qvel["ball_root"].reshape(2, 3)
        motion = np.stack([velocity - data.qvel["root"][:3], spin]) @ frame(self, "torso")
        return np.append(seen_from(self, "torso", data.xpos["ball"]), motion)

    def target_position(self) -> np.ndarray:
        return seen_from(self, "torso", self.named.data.site_xpos["target"])

    def ball_to_target_distance(self) -> float:
        return self._from_ball("target")

    def self_to_ball_distance(self) -> float:
        return self._from_ball("workspace")

    def _from_ball(self, site: str) -> float:
        """Along the ground."""
        return math.dist(self.named.data.xpos["ball", :2], self.named.data.site_xpos[site, :2])


walk = loader("quadruped/walk", Physics)
run = loader("quadruped/run", Physics)
escape = loader("quadruped/escape", Physics)
fetch = loader("quadruped/fetch", Physics)
