"""Reacher: put the tip of a two-link arm on a target."""

import dataclasses
import math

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


@dataclasses.dataclass(frozen=True)
class Reach(Task):
    target_size: float

    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("two-link planar reacher", timestep=0.02, disable=["contact"])
        parts.set_defaults(spec.default.joint, damping=0.01)
        world = spec.worldbody
        parts.tabletop(spec, grid_spacing=10)
        parts.rod(world, "root", 0.011, (0, 0, 0.02), type=parts.CYLINDER, material="decoration")
        parts.ball(world, "target", 0.05, pos=(0, 0, 0.01), material="target")
        world.add_light(name="light", pos=parts.Z)
        world.add_camera(name="fixed", pos=(0, 0, 0.75))

        arm = world.add_body(name="arm", pos=(0, 0, 0.01))
        arm.add_joint(name="shoulder")
        parts.rod(arm, "arm", 0.01, (0.12, 0, 0))
        hand = arm.add_body(name="hand", pos=(0.12, 0, 0))
        hand.add_joint(name="wrist", range=(-160, 160))
        parts.rod(hand, "hand", 0.01, (0.1, 0, 0))
        finger = hand.add_body(name="finger", pos=(0.12, 0, 0))
        parts.ball(finger, "finger", 0.01, material="effector")
        finger.add_camera(name="hand", pos=(0, 0, 0.2), mode=parts.TRACK)
        for joint in ("shoulder", "wrist"):
            parts.motor(spec, joint, gear=0.05)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        joint_key, bearing_key, distance_key = jax.random.split(key, 3)
        bearing = jax.random.uniform(bearing_key, maxval=2 * math.pi)
        distance = jax.random.uniform(distance_key, minval=0.05, maxval=0.2)
        target = distance * jnp.array([jnp.sin(bearing), jnp.cos(bearing)])
        physics = physics.named.model.geom_pos.at["target", :2].set(target)
        physics = physics.named.model.geom_size.at["target", 0].set(self.target_size)
        return random_joints(physics, joint_key)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {
            "position": physics.data.qpos,
            "to_target": _finger_to_target(physics),
            "velocity": physics.data.qvel,
        }

    def reward(self, physics: Physics) -> jax.Array:
        touching = physics.named.model.geom_size[["target", "finger"], 0].sum()
        return tolerance(norm(_finger_to_target(physics)), (0, touching))


def _finger_to_target(physics: Physics) -> jax.Array:
    geoms = physics.named.data.geom_xpos
    return geoms["target", :2] - geoms["finger", :2]


DOMAIN = Domain({"easy": Reach(target_size=0.05), "hard": Reach(target_size=0.015)}, time_limit=20)
