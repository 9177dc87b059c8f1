"""Finger: spin a hinged body, or turn it to point at a target."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import contact_free, random_joints, resample
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain

_SPIN_SPEED = 15  # rad/s


@dataclasses.dataclass(frozen=True)
class Spin(Task):
    def build(self) -> mujoco.MjSpec:
        return _build()

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        physics = physics.named.model.site_rgba.at[["target", "tip"], "a"].set(0)
        physics = physics.named.model.dof_damping.at["hinge"].set(0.03)
        return resample(physics, key, random_joints, contact_free)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return _sense(physics)

    def reward(self, physics: Physics) -> jax.Array:
        return physics.named.data.sensordata["hinge_velocity"] <= -_SPIN_SPEED


@dataclasses.dataclass(frozen=True)
class Turn(Task):
    target_radius: float

    def build(self) -> mujoco.MjSpec:
        return _build()

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        angle_key, joint_key = jax.random.split(key)
        angle = jax.random.uniform(angle_key, minval=-math.pi, maxval=math.pi)
        hinge, reach = (
            physics.named.data.xanchor["hinge"],
            physics.named.model.geom_size["cap1"].sum(),
        )
        target = hinge + reach * jnp.array([jnp.sin(angle), 0, jnp.cos(angle)])
        physics = physics.named.model.site_pos.at["target"].set(target)
        physics = physics.named.model.site_size.at["target", 0].set(self.target_radius)
        return resample(physics, joint_key, random_joints, contact_free)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return _sense(physics) | {
            "target_position": _from_hinge(physics, "target"),
            "dist_to_target": _distance_to_target(physics),
        }

    def reward(self, physics: Physics) -> jax.Array:
        return _distance_to_target(physics) <= 0


def _sense(physics: Physics) -> dict[str, jax.Array]:
    sensors = physics.named.data.sensordata
    return {
        "position": jnp.append(sensors[["proximal", "distal"]], _from_hinge(physics, "tip")),
        "velocity": sensors[["proximal_velocity", "distal_velocity", "hinge_velocity"]],
        "touch": jnp.log1p(sensors[["touchtop", "touchbottom"]]),
    }


def _from_hinge(physics: Physics, site: str) -> jax.Array:
    sensors = physics.named.data.sensordata
    return (sensors[site] - sensors["spinner"])[::2]


def _distance_to_target(physics: Physics) -> jax.Array:
    """From the spinner's tip to the target's surface."""
    offset = _from_hinge(physics, "target") - _from_hinge(physics, "tip")
    return norm(offset) - physics.named.model.site_size["target", 0]


def _build() -> mujoco.MjSpec:
    spec = parts.new_model("finger", timestep=0.01, disable=["gravity"])
    spec.option.cone, spec.option.iterations = mujoco.mjtCone.mjCONE_ELLIPTIC, 200
    parts.set_defaults(spec.default.geom, solimp=(0, 0.9, 0.01))
    parts.set_defaults(spec.default.joint, axis=(0, -1, 0))
    parts.narrow_stage(spec)
    parts.marker(spec.worldbody, "target", 0.03, pos=(0, 0, 0.4), material="target")

    proximal = spec.worldbody.add_body(name="proximal", pos=(-0.2, 0, 0.4))
    proximal.add_joint(name="proximal", range=(-110, 110), damping=2.5, ref=-90)
    parts.axle(proximal, "proximal_decoration", radius=0.034, half_length=0.033)
    parts.rod(proximal, "proximal", 0.03, (0, 0, -0.17))
    distal = proximal.add_body(name="distal", pos=(0, 0, -0.18))
    distal.add_joint(name="distal", range=(-110, 110), damping=2.5)
    parts.rod(distal, "distal", 0.028, (0, 0, -0.16), **parts.GHOST)
    parts.rod(distal, "fingertip", 0.03, (0, 0, -0.161), (0, 0, -0.13), material="effector")
    pads = {"touchtop": 0.01, "touchbottom": -0.01}
    for name, x in pads.items():
        size, pos = (0.025, 0.03, 0.025), (x, 0, -0.17)
        parts.marker(distal, name, size, type=parts.ELLIPSOID, pos=pos, material="site", group=3)

    spinner = spec.worldbody.add_body(name="spinner", pos=(0.2, 0, 0.4))
    spinner.add_joint(name="hinge", frictionloss=0.1, damping=0.5)
    for name, x in (("cap1", 0.02), ("cap2", -0.02)):
        spinner.add_geom(
            name=name, type=parts.CAPSULE, size=(0.04, 0.09, 0), pos=(x, 0, 0), material="self"
        )
    parts.axle(spinner, "spinner_decoration", radius=0.02, half_length=0.045)
    parts.marker(spinner, "tip", 0.02, pos=(0, 0, 0.13), material="target")

    for joint, gear in (("proximal", 30), ("distal", 15)):
        parts.motor(spec, joint, gear)
        parts.sensor(spec, "jointpos", joint, joint=joint)
    for joint in ("proximal", "distal", "hinge"):
        parts.sensor(spec, "jointvel", f"{joint}_velocity", joint=joint)
    for site in ("tip", "target"):
        parts.sensor(spec, "framepos", site, site=site)
    parts.sensor(spec, "framepos", "spinner", xbody="spinner")
    for kind, suffix in (("touch", ""), ("framepos", "_pos")):
        for pad in pads:
            parts.sensor(spec, kind, pad + suffix, site=pad)
    return spec


DOMAIN = Domain(
    {"spin": Spin(), "turn_easy": Turn(target_radius=0.07), "turn_hard": Turn(target_radius=0.03)},
    time_limit=20,
    control_timestep=0.02,
    contact_slots=6,
)
