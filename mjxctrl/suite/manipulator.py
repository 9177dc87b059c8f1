"""Stands in for `dm_control.suite.manipulator`."""

import math

import mujoco
import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.physics.model.index import Key
from mjxctrl.suite.loading import loader
from mjxctrl.suite.readings import sensors_of_kind
from mjxctrl.tasks.suite.manipulator import Bring

__all__ = ["Bring", "Physics", "bring_ball", "bring_peg", "insert_ball", "insert_peg"]


class Physics(MutablePhysics):
    def bounded_joint_pos(self, joint_names: Key) -> np.ndarray:
        """A sine and a cosine for each joint."""
        angles = self.named.data.qpos[joint_names]
        return np.column_stack([np.sin(angles), np.cos(angles)])

    def joint_vel(self, joint_names: Key) -> np.ndarray:
        return self.named.data.qvel[joint_names]

    def body_2d_pose(self, body_names: Key, orientation: bool = True) -> np.ndarray:
        """x and z, and the quaternion's w and y, for a body or for each of a list."""
        position, quat = self.named.data.xpos[body_names], self.named.data.xquat[body_names]
        poses = np.concatenate([position[..., ::2], quat[..., ::2]], -1)
        return poses if orientation else poses[..., :2]

    def touch(self) -> np.ndarray:
        return np.log1p(sensors_of_kind(self, mujoco.mjtSensor.mjSENS_TOUCH))

    def site_distance(self, site1: str, site2: str) -> float:
        return math.dist(*self.named.data.site_xpos[[site1, site2]])


bring_ball = loader("manipulator/bring_ball", Physics)
bring_peg = loader("manipulator/bring_peg", Physics)
insert_ball = loader("manipulator/insert_ball", Physics)
insert_peg = loader("manipulator/insert_peg", Physics)
