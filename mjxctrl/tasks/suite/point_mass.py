"""Point mass: steer a puck to the middle of a table."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import random_joints, uniform
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import terms

_LEAST_ANGLE = math.acos(0.9)  # Between the lines along which the two motors push.


@dataclasses.dataclass(frozen=True)
class Steer(Task):
    randomize_gains: bool  # Each episode, the motors push in new directions.

    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("planar point mass", timestep=0.02, disable=["contact"])
        world = spec.worldbody
        parts.tabletop(spec, grid_spacing=0.1)
        parts.ball(world, "target", 0.015, pos=(0, 0, 0.01), material="target")
        world.add_light(name="light", pos=parts.Z)
        world.add_camera(name="fixed", pos=(0, 0, 0.75))

        puck = world.add_body(name="pointmass", pos=(0, 0, 0.01))
        parts.ball(puck, "pointmass", 0.01, mass=0.3, material="self")
        puck.add_camera(name="cam0", pos=(0, -0.3, 0.3), xyaxes=(*parts.X, 0, 0.7, 0.7))
        for joint, tendon, axis in (("root_x", "t1", parts.X), ("root_y", "t2", parts.Y)):
            puck.add_joint(name=joint, type=parts.SLIDE, axis=axis, range=(-0.29, 0.29), damping=1)
            parts.linkage(spec, tendon, {"root_x": axis[0], "root_y": axis[1]})
            parts.motor(spec, tendon, gear=0.1, on_tendon=True)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        joint_key, bearing_key, side_key = jax.random.split(key, 3)
        if self.randomize_gains:
            first, turn = uniform(
                bearing_key, (0, 2 * math.pi), (_LEAST_ANGLE, math.pi - _LEAST_ANGLE)
            )
            bearings = jnp.array([first, first + turn * jax.random.rademacher(side_key, ())])
            directions = jnp.stack([jnp.cos(bearings), jnp.sin(bearings)], axis=1)
            physics = physics.named.model.wrap_prm.at[["t1", "t2"]].set(directions.ravel())
        return random_joints(physics, joint_key)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {"position": physics.data.qpos, "velocity": physics.data.qvel}

    def reward(self, physics: Physics) -> jax.Array:
        geoms, radius = physics.named.data.geom_xpos, physics.named.model.geom_size["target", 0]
        distance = norm(geoms["target"] - geoms["pointmass"])
        return tolerance(distance, (0, radius), margin=radius) * terms.small_control(physics)


DOMAIN = Domain(
    {"easy": Steer(randomize_gains=False), "hard": Steer(randomize_gains=True)},
    time_limit=20,
    extra=("hard",),
)
