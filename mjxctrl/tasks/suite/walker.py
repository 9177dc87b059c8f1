"""Walker: a planar biped that stands, walks or runs."""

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
from mjxctrl.tasks.suite import terms

_STAND_HEIGHT = 1.2  # Of the torso's centre, in metres.


@dataclasses.dataclass(frozen=True)
class Move(Task):
    move_speed: float  # m/s; 0 is standing.

    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("planar walker", timestep=0.0025)
        parts.frame_free_camera(spec, height=1)
        parts.set_defaults(
            spec.default.geom,
            type=parts.CAPSULE,
            conaffinity=0,
            friction=(0.7, 0.1, 0.1),
            material="self",
        )
        parts.set_defaults(
            spec.default.joint,
            axis=(0, -1, 0),
            damping=0.1,
            armature=0.01,
            solimp_limit=(0, 0.99, 0.01),
        )
        parts.floor(spec, (250, 0.8, 0.2), pos=(248, 0, 0), conaffinity=1)

        torso = spec.worldbody.add_body(name="torso", pos=(0, 0, 1.3))
        parts.planar_root(torso, slides="zx")
        torso.add_geom(name="torso", size=(0.07, 0.3, 0))
        torso.add_light(name="light", pos=(0, 0, 2), mode=parts.TRACK_COM)
        torso.add_camera(name="side", pos=(0, -2, 0.7), euler=(60, 0, 0), mode=parts.TRACK_COM)
        torso.add_camera(
            name="back", pos=(-2, 0, 0.5), xyaxes=(0, -1, 0, 1, 0, 3), mode=parts.TRACK_COM
        )
        _add_leg(spec, torso, "right", y=-0.05)
        _add_leg(spec, torso, "left", y=0.05)
        parts.sensor(spec, "subtreelinvel", "torso_subtreelinvel", body="torso")
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return random_joints(physics, key)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        data = physics.named.data
        return {
            "orientations": data.xmat[1:, ["xx", "xz"]].ravel(),
            "height": data.xpos["torso", "z"],
            "velocity": physics.data.qvel,
        }

    def reward(self, physics: Physics) -> jax.Array:
        data = physics.named.data
        tall = tolerance(data.xpos["torso", "z"], (_STAND_HEIGHT, math.inf), _STAND_HEIGHT / 2)
        upright = (1 + data.xmat["torso", "zz"]) / 2
        standing = (3 * tall + upright) / 4
        if self.move_speed == 0:
            return standing
        moving = terms.ramp(data.sensordata["torso_subtreelinvel"][0], self.move_speed)
        return standing * (5 * moving + 1) / 6


def _add_leg(spec: mujoco.MjSpec, torso: mujoco.MjsBody, side: str, y: float) -> None:
    thigh = torso.add_body(name=f"{side}_thigh", pos=(0, y, -0.3))
    thigh.add_joint(name=f"{side}_hip", range=(-20, 100))
    thigh.add_geom(name=f"{side}_thigh", size=(0.05, 0.225, 0), pos=(0, 0, -0.225))
    shin = thigh.add_body(name=f"{side}_leg", pos=(0, 0, -0.7))
    shin.add_joint(name=f"{side}_knee", pos=(0, 0, 0.25), range=(-150, 0))
    shin.add_geom(name=f"{side}_leg", size=(0.04, 0.25, 0))
    foot = shin.add_body(name=f"{side}_foot", pos=(0.06, 0, -0.25))
    foot.add_joint(name=f"{side}_ankle", pos=(-0.06, 0, 0), range=(-45, 45))
    foot.add_geom(name=f"{side}_foot", size=(0.05, 0.1, 0), zaxis=parts.X)
    for joint, gear in (("hip", 100), ("knee", 50), ("ankle", 20)):
        parts.motor(spec, f"{side}_{joint}", gear)


DOMAIN = Domain(
    {"stand": Move(move_speed=0), "walk": Move(move_speed=1), "run": Move(move_speed=8)},
    time_limit=25,
    control_timestep=0.025,
)
