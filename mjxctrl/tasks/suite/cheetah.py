"""Cheetah: a planar quadruped that runs forward as fast as it can."""

import dataclasses
from typing import NamedTuple

import jax
import mujoco

from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import terms

_RUN_SPEED = 10  # m/s
_MASS = 14  # kg
_SETTLING_STEPS = 200


class _Link(NamedTuple):
    """A leg segment. Places are (x, z): its joint's in the parent, and its capsule's centre."""

    joint: tuple[float, float]
    range: tuple[float, float]
    stiffness: float
    gear: float
    centre: tuple[float, float]
    pitch: float
    half_length: float


_BACK_LEG = {
    "bthigh": _Link((-0.5, 0), (-30, 60), 240, 120, (0.1, -0.13), -218, 0.145),
    "bshin": _Link((0.16, -0.25), (-50, 50), 180, 90, (-0.14, -0.07), -116, 0.15),
    "bfoot": _Link((-0.28, -0.14), (-230, 50), 120, 60, (0.03, -0.097), -15, 0.094),
}
_FRONT_LEG = {
    "fthigh": _Link((0.5, 0), (-57, 0.4), 180, 90, (-0.07, -0.12), 30, 0.133),
    "fshin": _Link((-0.14, -0.24), (-70, 50), 120, 60, (0.065, -0.09), -34, 0.106),
    "ffoot": _Link((0.13, -0.18), (-28, 28), 60, 30, (0.045, -0.07), -34, 0.07),
}


@dataclasses.dataclass(frozen=True)
class Run(Task):
    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("cheetah", timestep=0.01)
        parts.frame_free_camera(spec, height=0.7)
        parts.floor(spec, (100, 0.8, 0.5), name="ground", pos=(98, 0, 0))
        parts.set_defaults(
            spec.default.geom, type=parts.CAPSULE, friction=(0.4, 0.1, 0.1), material="self"
        )

        torso = spec.worldbody.add_body(name="torso", pos=(0, 0, 0.7))
        parts.planar_root(torso)
        parts.rod(torso, "torso", 0.046, (0.5, 0, 0), (-0.5, 0, 0))
        torso.add_geom(name="head", size=(0.046, 0.15, 0), pos=(0.6, 0, 0.1), euler=(0, 50, 0))
        torso.add_light(name="light", pos=(0, 0, 2), mode=parts.TRACK_COM)
        torso.add_camera(name="side", pos=(0, -3, 0), quat=(1, 1, 0, 0), mode=parts.TRACK_COM)
        torso.add_camera(
            name="back", pos=(-1.8, -1.3, 0.8), xyaxes=(0.45, -0.9, 0, 0.3, 0.15, 0.94),
            mode=parts.TRACK_COM,
        )  # fmt: skip
        for leg in (_BACK_LEG, _FRONT_LEG):
            body = torso
            for name, link in leg.items():
                body = _add_link(body, name, link)
                parts.motor(spec, name, link.gear)
        parts.sensor(spec, "subtreelinvel", "torso_subtreelinvel", body="torso")
        _scale_to_mass(spec, _MASS)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        legs = [*_BACK_LEG, *_FRONT_LEG]
        low, high = physics.named.model.jnt_range[legs].T
        physics = physics.named.data.qpos.at[legs].set(
            jax.random.uniform(key, low.shape, float, low, high)
        )
        # dm_control takes its first settling step with the forces of the reference pose, in which
        # the springs are slack and the feet clear of the ground. That step is a free fall.
        timestep = physics.model.opt.timestep
        fall = physics.model.opt.gravity[2] * timestep
        physics = physics.named.data.qvel.at["rootz"].set(fall)
        physics = physics.named.data.qpos.at["rootz"].set(fall * timestep)
        return physics.step(_SETTLING_STEPS - 1).named.data.time.at[...].set(0)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {"position": physics.data.qpos[1:], "velocity": physics.data.qvel}

    def reward(self, physics: Physics) -> jax.Array:
        return terms.ramp(physics.named.data.sensordata["torso_subtreelinvel"][0], _RUN_SPEED)


def _add_link(parent: mujoco.MjsBody, name: str, link: _Link) -> mujoco.MjsBody:
    body = parent.add_body(name=name, pos=(link.joint[0], 0, link.joint[1]))
    body.add_joint(
        name=name, axis=parts.Y, range=link.range, stiffness=link.stiffness,
        damping=link.stiffness / 40, armature=0.1,
    )  # fmt: skip
    body.add_geom(
        name=name, size=(0.046, link.half_length, 0), pos=(link.centre[0], 0, link.centre[1]),
        euler=(0, link.pitch, 0),
    )  # fmt: skip
    return body


def _scale_to_mass(spec: mujoco.MjSpec, mass: float) -> None:
    """Does the work of the deprecated `settotalmass`, to the same bits."""
    model = spec.compile()
    mujoco.mj_setTotalmass(model, mass)
    for body in spec.bodies[1:]:
        scaled = model.body(body.name)
        body.explicitinertial, body.mass, body.inertia = True, scaled.mass[0], scaled.inertia
        body.ipos, body.iquat = scaled.ipos, scaled.iquat


DOMAIN = Domain({"run": Run()}, time_limit=10)
