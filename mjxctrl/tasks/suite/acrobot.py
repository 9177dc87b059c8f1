"""Acrobot: swing a double pendulum up with a motor at its elbow alone."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import random_joints
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain

_ARMS = ["upper_arm", "lower_arm"]


@dataclasses.dataclass(frozen=True)
class SwingUp(Task):
    sparse: bool = False

    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("acrobot", timestep=0.01, disable=["constraint"])
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_RK4
        spec.option.enableflags = mujoco.mjtEnableBit.mjENBL_ENERGY
        parts.set_defaults(spec.default.joint, axis=parts.Y, damping=0.05)
        world = spec.worldbody
        parts.floor(spec, (3, 3, 0.2))
        parts.marker(world, "target", 0.2, pos=(0, 0, 4), material="target", group=3)
        world.add_light(name="light", pos=(0, 0, 6))
        world.add_camera(name="fixed", pos=(0, -6, 2), zaxis=(0, -1, 0))
        world.add_camera(
            name="lookat", pos=(0, -2, 3), mode=parts.LOOK_AT_COM, targetbody="upper_arm"
        )

        upper = world.add_body(name="upper_arm", pos=(0, 0, 2))
        upper.add_joint(name="shoulder")
        parts.axle(upper, "upper_arm_decoration", radius=0.051, half_length=0.06, mass=0)
        parts.rod(upper, "upper_arm", 0.05, parts.Z, mass=1)
        lower = upper.add_body(name="lower_arm", pos=parts.Z)
        lower.add_joint(name="elbow")
        parts.rod(lower, "lower_arm", 0.049, parts.Z, mass=1)
        parts.marker(lower, "tip", 0.01, pos=parts.Z)
        parts.motor(spec, "elbow", gear=2)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return random_joints(physics, key)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        xmat = physics.named.data.xmat
        return {
            "orientations": jnp.concatenate([xmat[_ARMS, "xz"], xmat[_ARMS, "zz"]]),
            "velocity": physics.data.qvel,
        }

    def reward(self, physics: Physics) -> jax.Array:
        sites = physics.named.data.site_xpos
        distance = norm(sites["target"] - sites["tip"])
        radius = physics.named.model.site_size["target", 0]
        return tolerance(distance, (0, radius), margin=0 if self.sparse else 1)


DOMAIN = Domain({"swingup": SwingUp(), "swingup_sparse": SwingUp(sparse=True)}, time_limit=10)
