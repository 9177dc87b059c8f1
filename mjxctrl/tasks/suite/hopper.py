"""Hopper: a planar one-legged body that stands or hops."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import random_joints
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import terms

_STAND_HEIGHT = 0.6  # Of the torso above the foot, in metres.
_HOP_SPEED = 2  # m/s
_HEEL, _TOE = (-0.08, 0, 0), (0.17, 0, 0)

# Body, drop from its parent, joint, range, gear, and its capsule's radius, end and start.
_LEG = (
    ("pelvis", 0.05, "waist", (-30, 30), 30, 0.065, (0, 0, -0.15), (0, 0, 0)),
    ("thigh", 0.2, "hip", (-170, 10), 40, 0.04, (0, 0, -0.33), (0, 0, 0)),
    ("calf", 0.33, "knee", (5, 150), 30, 0.03, (0, 0, -0.32), (0, 0, 0)),
    ("foot", 0.32, "ankle", (-45, 45), 10, 0.04, _TOE, _HEEL),
)


@dataclasses.dataclass(frozen=True)
class Hop(Task):
    hopping: bool

    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("planar hopper", timestep=0.005)
        parts.frame_free_camera(spec, height=0.5)
        parts.floor(spec, (50, 1, 0.2), pos=(48, 0, 0))
        world = spec.worldbody
        world.add_camera(name="cam0", pos=(0, -2.8, 0.8), euler=(90, 0, 0), mode=parts.TRACK_COM)
        world.add_camera(
            name="back", pos=(-2, -0.2, 1.2), xyaxes=(0.2, -1, 0, 0.5, 0, 2), mode=parts.TRACK_COM
        )

        body = world.add_body(name="torso", pos=parts.Z)
        parts.planar_root(body)
        parts.rod(body, "torso", 0.0653, (0, 0, 0.2), (0, 0, -0.05))
        parts.rod(body, "nose", 0.03, (0.15, 0, 0.14), (0.08, 0, 0.13))
        body.add_light(name="top", pos=(0, 0, 2), mode=parts.TRACK_COM)
        for name, drop, joint, limits, gear, radius, end, start in _LEG:
            body = body.add_body(name=name, pos=(0, 0, -drop))
            body.add_joint(name=joint, axis=parts.Y, range=limits, damping=0.05, armature=0.2)
            parts.rod(body, name, radius, end, start)
            parts.motor(spec, joint, gear)
        parts.sensor(spec, "subtreelinvel", "torso_subtreelinvel", body="torso")
        for name, pos in (("touch_toe", _TOE), ("touch_heel", _HEEL)):
            parts.marker(body, name, 0.05, pos=pos, group=3)
            parts.sensor(spec, "touch", name, site=name)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return random_joints(physics, key)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {
            "position": physics.data.qpos[1:],
            "velocity": physics.data.qvel,
            "touch": jnp.log1p(physics.named.data.sensordata[["touch_toe", "touch_heel"]]),
        }

    def reward(self, physics: Physics) -> jax.Array:
        data = physics.named.data
        standing = tolerance(data.xipos["torso", "z"] - data.xipos["foot", "z"], (_STAND_HEIGHT, 2))
        if self.hopping:
            return standing * terms.ramp(data.sensordata["torso_subtreelinvel"][0], _HOP_SPEED)
        return standing * terms.small_control(physics)


DOMAIN = Domain(
    {"stand": Hop(hopping=False), "hop": Hop(hopping=True)}, time_limit=20, control_timestep=0.02
)
