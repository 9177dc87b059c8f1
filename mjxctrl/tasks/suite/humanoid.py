"""Humanoid: a body with 21 motors that stands, walks or runs."""

import dataclasses
import math
from typing import ClassVar

import jax
import mujoco

from mjxctrl.composer.initializers.sampling import contact_free, random_joints, resample
from mjxctrl.composer.task import Task
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import humanoid_model, terms

_STAND_HEIGHT = 1.4  # Of the head, in metres.


@dataclasses.dataclass(frozen=True)
class Move(Task):
    move_speed: float  # m/s, in any direction; 0 is standing still.
    pure_state: bool = False  # Observe qpos and qvel, and not the egocentric features.

    trunk: ClassVar[str] = "torso"
    trunk_vertical: ClassVar[str] = "zz"  # The entry of its xmat that is 1 when upright.
    limbs: ClassVar[tuple[str, ...]] = ("left_hand", "left_foot", "right_hand", "right_foot")

    def build(self) -> mujoco.MjSpec:
        return humanoid_model.build()

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return resample(physics, key, random_joints, contact_free)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        if self.pure_state:
            return {"position": physics.data.qpos, "velocity": physics.data.qvel}
        data = physics.named.data
        frame = data.xmat[self.trunk].reshape(3, 3)
        return {
            "joint_angles": physics.data.qpos[7:],
            "head_height": data.xpos["head", "z"],
            "extremities": ((data.xpos[list(self.limbs)] - data.xpos[self.trunk]) @ frame).ravel(),
            "torso_vertical": frame[2],
            "com_velocity": data.sensordata[f"{self.trunk}_subtreelinvel"],
            "velocity": physics.data.qvel,
        }

    def reward(self, physics: Physics) -> jax.Array:
        data = physics.named.data
        tall = tolerance(data.xpos["head", "z"], (_STAND_HEIGHT, math.inf), _STAND_HEIGHT / 4)
        upright = terms.upright(data.xmat[self.trunk, self.trunk_vertical], enough=0.9)
        velocity = data.sensordata[f"{self.trunk}_subtreelinvel"][:2]
        if self.move_speed == 0:
            pace = tolerance(velocity, margin=2).mean()
        else:
            pace = (5 * terms.ramp(norm(velocity), self.move_speed) + 1) / 6
        return tall * upright * pace * terms.small_control(physics)


DOMAIN = Domain(
    {
        "stand": Move(move_speed=0),
        "walk": Move(move_speed=1),
        "run": Move(move_speed=10),
        "run_pure_state": Move(move_speed=10, pure_state=True),
    },
    time_limit=25,
    control_timestep=0.025,
    extra=("run_pure_state",),
    contact_slots=27,
)
