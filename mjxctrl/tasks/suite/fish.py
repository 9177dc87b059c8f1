"""Fish: right itself in a dense fluid, or swim to a target."""

import dataclasses

import jax
import mujoco

from mjxctrl.composer.initializers.sampling import random_direction, uniform
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain

_JOINTS = slice(7, None)  # In qpos, after the free joint.


@dataclasses.dataclass(frozen=True)
class Upright(Task):
    def build(self) -> mujoco.MjSpec:
        return _build()

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return _tumble(physics, key).named.model.geom_rgba.at["target", "a"].set(0)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {
            "joint_angles": physics.data.qpos[_JOINTS],
            "upright": _upright(physics),
            "velocity": physics.data.qvel,
        }

    def reward(self, physics: Physics) -> jax.Array:
        return tolerance(_upright(physics), (1, 1), margin=1)


@dataclasses.dataclass(frozen=True)
class Swim(Task):
    def build(self) -> mujoco.MjSpec:
        return _build()

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        pose_key, target_key = jax.random.split(key)
        target = uniform(target_key, (-0.4, 0.4), (-0.4, 0.4), (0.1, 0.3))
        return _tumble(physics, pose_key).named.model.geom_pos.at["target"].set(target)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {
            "joint_angles": physics.data.qpos[_JOINTS],
            "upright": _upright(physics),
            "target": _mouth_to_target(physics),
            "velocity": physics.data.qvel,
        }

    def reward(self, physics: Physics) -> jax.Array:
        touching = physics.named.model.geom_size[["mouth", "target"], 0].sum()
        near = tolerance(norm(_mouth_to_target(physics)), (0, touching), margin=2 * touching)
        return (7 * near + (1 + _upright(physics)) / 2) / 8


def _tumble(physics: Physics, key: jax.Array) -> Physics:
    turn_key, joint_key = jax.random.split(key)
    physics = physics.named.data.qpos.at[3:7].set(random_direction(turn_key, 4))
    return physics.named.data.qpos.at[_JOINTS].set(uniform(joint_key, *[(-0.2, 0.2)] * 7))


def _upright(physics: Physics) -> jax.Array:
    return physics.named.data.xmat["torso", "zz"]


def _mouth_to_target(physics: Physics) -> jax.Array:
    data = physics.named.data
    return (data.geom_xpos["target"] - data.geom_xpos["mouth"]) @ data.geom_xmat["mouth"].reshape(
        3, 3
    )


def _build() -> mujoco.MjSpec:
    spec = parts.new_model(
        "fish", timestep=0.004, disable=["gravity", "constraint"], sky_first=False
    )
    spec.option.density = 5000
    world, follow = spec.worldbody, {"mode": parts.TRACK_COM, "fovy": 60}
    parts.floor(spec, (0.5, 0.5, 0.1), name="ground")
    parts.ball(world, "target", 0.04, pos=(0, 0.4, 0.1), material="target")
    world.add_camera(name="tracking_top", pos=parts.Z, mode=parts.TRACK_COM)
    world.add_camera(
        name="tracking_x", pos=(-0.3, 0, 0.2), xyaxes=(0, -1, 0, 0.342, 0, 0.94), **follow
    )
    world.add_camera(
        name="tracking_y", pos=(0, -0.3, 0.2), xyaxes=(1, 0, 0, 0, 0.342, 0.94), **follow
    )
    world.add_camera(name="fixed_top", pos=(0, 0, 5.5), fovy=10)
    parts.set_defaults(spec.default.geom, type=parts.ELLIPSOID, material="self")
    parts.set_defaults(
        spec.default.joint, limited=False, range=(-60, 60), damping=2e-5, solref_limit=0.1,
        solimp_limit=(0, 0.8, 0.1),
    )  # fmt: skip

    torso = _add_torso(world)
    stem = torso.add_body(name="tail1", pos=(0, -0.09, 0))
    stem.add_joint(name="tail1", axis=parts.Z, pos=(0, 0.01, 0))
    stem.add_joint(name="tail_twist", axis=parts.Y, pos=(0, 0.01, 0), range=(-30, 30))
    stem.add_geom(name="tail1", size=(0.001, 0.008, 0.016))
    tail = stem.add_body(name="tail2", pos=(0, -0.028, 0))
    tail.add_joint(name="tail2", axis=parts.Z, pos=(0, 0.02, 0), stiffness=8e-5)
    tail.add_geom(name="tail2", size=(0.001, 0.018, 0.035))
    for name, x in (("finright", 1), ("finleft", -1)):
        fin = torso.add_body(name=name, pos=(0.01 * x, 0, 0))
        fin.add_joint(name=f"{name}_roll", axis=parts.Y)
        fin.add_joint(name=f"{name}_pitch", axis=parts.X, pos=(0, 0.005, 0))
        fin.add_geom(name=name, size=(0.02, 0.015, 0.001), pos=(0.015 * x, 0, 0))

    parts.linkage(spec, "fins_flap", {"finleft_roll": -0.5, "finright_roll": 0.5})
    parts.linkage(spec, "fins_sym", {"finleft_roll": 0.5, "finright_roll": 0.5}, stiffness=1e-4)
    parts.motor(spec, "tail1", name="tail").set_to_position(kp=5e-4)
    parts.motor(spec, "tail_twist").set_to_position(kp=1e-4)
    parts.motor(spec, "fins_flap", on_tendon=True).set_to_position(kp=3e-4)
    for joint in ("finleft_pitch", "finright_pitch"):
        parts.motor(spec, joint).set_to_position(kp=1e-4)
    for kind in ("velocimeter", "gyro"):
        parts.sensor(spec, kind, kind, site="torso")
    return spec


def _add_torso(world: mujoco.MjsBody) -> mujoco.MjsBody:
    """All of its mass, and so its drag, is in a hidden box."""
    torso, lips = world.add_body(name="torso", pos=(0, 0, 0.1)), {"material": "effector", "mass": 0}
    torso.add_joint(name="root", type=mujoco.mjtJoint.mjJNT_FREE, damping=0)
    torso.add_light(name="light", pos=(0, 0, 0.5), mode=parts.TRACK, **parts.SOFT_LIGHT)
    torso.add_camera(name="eye", pos=(0, 0.06, 0.02), xyaxes=(*parts.X, *parts.Z))
    parts.marker(torso, "torso", 0.01, rgba=parts.INVISIBLE)
    torso.add_geom(
        name="eye", size=(0.008, 0.012, 0.008), pos=(0, 0.055, 0.015), euler=(-10, 0, 0),
        material="eye", mass=0,
    )  # fmt: skip
    parts.rod(torso, "mouth", 0.005, (0, 0.07, 0), (0, 0.079, 0), **lips)
    parts.rod(torso, "lower_mouth", 0.0045, (0, 0.07, -0.003), (0, 0.079, -0.004), **lips)
    torso.add_geom(name="torso", size=(0.01, 0.08, 0.04), mass=0)
    torso.add_geom(name="back_fin", size=(0.001, 0.03, 0.015), pos=(0, -0.03, 0.03), **lips)
    torso.add_geom(name="torso_massive", type=parts.BOX, size=(0.002, 0.06, 0.03), group=4)
    return torso


DOMAIN = Domain({"upright": Upright(), "swim": Swim()}, time_limit=40, control_timestep=0.04)
