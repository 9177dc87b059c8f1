"""Pendulum: swing a weakly driven pole up, and hold it there."""

import dataclasses
import math

import jax
import mujoco

from mjxctrl.composer.initializers.sampling import random_joints
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.domain import Domain

_UPRIGHT_COSINE = math.cos(math.radians(8))


@dataclasses.dataclass(frozen=True)
class SwingUp(Task):
    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("pendulum", timestep=0.02, disable=["contact"])
        spec.option.enableflags = mujoco.mjtEnableBit.mjENBL_ENERGY
        world = spec.worldbody
        parts.floor(spec, (2, 2, 0.2))
        world.add_light(name="light", pos=(0, 0, 2))
        world.add_camera(name="fixed", pos=(0, -1.5, 2), xyaxes=(*parts.X, 0, 1, 1))
        world.add_camera(name="lookat", pos=(0, -2, 1), mode=parts.LOOK_AT_COM, targetbody="pole")

        pole, tip = world.add_body(name="pole", pos=(0, 0, 0.6)), (0, 0, 0.5)
        pole.add_joint(name="hinge", axis=parts.Y, damping=0.1)
        parts.axle(pole, "base", radius=0.021, half_length=0.03, mass=0)
        parts.rod(pole, "pole", 0.02, tip, mass=0)
        parts.ball(pole, "mass", 0.05, pos=tip, mass=1, material="effector")
        parts.motor(spec, "hinge", gear=1, name="torque")
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return random_joints(physics, key)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {
            "orientation": physics.named.data.xmat["pole", ["zz", "xz"]],
            "velocity": physics.data.qvel,
        }

    def reward(self, physics: Physics) -> jax.Array:
        return tolerance(physics.named.data.xmat["pole", "zz"], (_UPRIGHT_COSINE, math.inf))


DOMAIN = Domain({"swingup": SwingUp()}, time_limit=20)
