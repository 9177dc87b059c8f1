"""Manipulator: a planar arm brings a ball or a peg to a target, or into a receptacle."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import contact_free, resample, uniform
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import planar_arm

_STARTS = {"in the hand": 0.1, "at the target": 0.1, "flying": 0.8}  # Of the object, and chances.
_PEG_SITES = {"": -0.063, "_pinch": -0.025, "_grasp": 0, "_tip": -0.113}
_CUP_OUTLINE = [(-0.03, 0.06), (-0.03, -0.015), (0, -0.04), (0.03, -0.015), (0.03, 0.06)]
_OBSTACLE = {"material": "decoration", "friction": (0, 0.005, 0.0001)}


@dataclasses.dataclass(frozen=True)
class Bring(Task):
    use_peg: bool
    insert: bool
    fully_observable: bool = True

    @property
    def _object(self) -> str:
        return "peg" if self.use_peg else "ball"

    def build(self) -> mujoco.MjSpec:
        spec = planar_arm.build("planar manipulator", contact_time_constant=0.005)
        (_add_peg_props if self.use_peg else _add_ball_props)(spec, self.insert)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return resample(physics, key, self._draw, contact_free)

    def _draw(self, physics: Physics, key: jax.Array) -> Physics:
        arm_key, target_key, start_key, flight_key = jax.random.split(key, 4)
        physics = planar_arm.random_pose(physics, arm_key).kinematics()
        tilt = math.pi / 3 if self.insert else math.pi
        target = uniform(target_key, (-0.4, 0.4), (0.1, 0.4), (-tilt, tilt))  # x, z and angle.
        physics = _place(physics, f"target_{self._object}", target)
        if self.insert:
            physics = _place(physics, "slot" if self.use_peg else "cup", target)

        data = physics.named.data
        grasp_angle = math.pi - jnp.arctan2(
            data.site_xmat["grasp", "zx"], data.site_xmat["grasp", "xx"]
        )
        in_hand = jnp.append(data.site_xpos["grasp", ["x", "z"]], grasp_angle)
        flight = uniform(flight_key, (-0.5, 0.5), (0, 0.7), (0, 2 * math.pi), (-5, 5))
        start = jax.random.choice(start_key, 3, p=jnp.array([*_STARTS.values()]))
        joints = [f"{self._object}_{axis}" for axis in "xzy"]
        physics = data.qpos.at[joints].set(jnp.stack([in_hand, target, flight[:3]])[start])
        # As in dm_control, the speed of a rejected flying start carries over to the next draw.
        return physics.named.data.qvel.at[joints[0]].set(
            jnp.where(start == 2, flight[3], data.qvel[joints[0]])
        )

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        if not self.fully_observable:
            return planar_arm.sense(physics)
        return planar_arm.sense(physics) | {
            "hand_pos": planar_arm.pose(physics, "hand"),
            "object_pos": planar_arm.pose(physics, self._object),
            "object_vel": physics.named.data.qvel[[f"{self._object}_{axis}" for axis in "xzy"]],
            "target_pos": planar_arm.pose(physics, f"target_{self._object}"),
        }

    def reward(self, physics: Physics) -> jax.Array:
        def close(site: str, other: str) -> jax.Array:
            distance = planar_arm.distance(physics, site, other)
            return tolerance(distance, (0, planar_arm.CLOSE), margin=2 * planar_arm.CLOSE)

        if not self.use_peg:
            return close("ball", "target_ball")
        grasping = (close("peg_grasp", "grasp") + close("peg_pinch", "pinch")) / 2
        bringing = (close("peg", "target_peg") + close("peg_tip", "target_peg_tip")) / 2
        return jnp.maximum(bringing, grasping / 3)


def _place(physics: Physics, body: str, pose: jax.Array) -> Physics:
    physics = physics.named.model.body_pos.at[body, ["x", "z"]].set(pose[:2])
    return physics.named.model.body_quat.at[body, ["qw", "qy"]].set(
        [jnp.cos(pose[2] / 2), jnp.sin(pose[2] / 2)]
    )


def _add_ball_props(spec: mujoco.MjSpec, with_cup: bool) -> None:
    ball = planar_arm.add_prop(spec, "ball", x=0.4)
    parts.ball(ball, "ball", 0.022, material="self")
    ball.add_site(name="ball")
    if with_cup:
        cup = spec.worldbody.add_body(name="cup", pos=(0.3, 0, 0.4), euler=(0, -15, 0))
        parts.bent_rod(cup, "cup", 0.008, _CUP_OUTLINE, **_OBSTACLE)
        parts.marker(cup, "cup", 0.005)
    target = spec.worldbody.add_body(name="target_ball", pos=(0.4, 0.001, 0.4))
    parts.ball(target, "target_ball", 0.02, material="target", **parts.GHOST)
    target.add_site(name="target_ball")


def _add_peg_props(spec: mujoco.MjSpec, with_slot: bool) -> None:
    peg, hilt = planar_arm.add_prop(spec, "peg", x=-0.4), (0, 0, -0.013)
    _shape_peg(peg, "", material="self")
    parts.ball(peg.add_body(name="pommel", pos=hilt), "pommel", 0.009, material="self")
    if with_slot:
        slot = spec.worldbody.add_body(name="slot", pos=(-0.405, 0, 0.2), euler=(0, 20, 0))
        cheeks = [((x, 0, -0.083), (0.0198, 0.01, 0.035)) for x in (-0.0252, 0.0252)]
        for i, (pos, size) in enumerate([*cheeks, ((0, 0, -0.138), (0.045, 0.01, 0.02))]):
            slot.add_geom(name=f"slot_{i}", type=parts.BOX, pos=pos, size=size, **_OBSTACLE)
        slot.add_site(name="slot", type=parts.BOX)
        slot.add_site(name="slot_end", type=parts.BOX, pos=(0, 0, -0.05))
    target = spec.worldbody.add_body(name="target_peg", pos=(-0.2, 0.001, 0.4))
    _shape_peg(target, "target_", material="target", **parts.GHOST)
    parts.ball(target, "target_pommel", 0.009, pos=hilt, material="target", **parts.GHOST)


def _shape_peg(body: mujoco.MjsBody, prefix: str, **look: object) -> None:
    parts.rod(body, f"{prefix}blade", 0.005, (0, 0, -0.113), (0, 0, -0.013), **look)
    parts.rod(body, f"{prefix}guard", 0.005, (0.017, 0, -0.043), (-0.017, 0, -0.043), **look)
    for suffix, z in _PEG_SITES.items():
        body.add_site(name=f"{prefix}peg{suffix}", type=parts.BOX, pos=(0, 0, z))


DOMAIN = Domain(
    {
        "bring_ball": Bring(use_peg=False, insert=False),
        "bring_peg": Bring(use_peg=True, insert=False),
        "insert_ball": Bring(use_peg=False, insert=True),
        "insert_peg": Bring(use_peg=True, insert=True),
    },
    time_limit=10,
    control_timestep=0.01,
    extra=("bring_peg", "insert_ball", "insert_peg"),
    contact_slots=20,
)
