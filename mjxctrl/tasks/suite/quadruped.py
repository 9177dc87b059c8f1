"""Quadruped: walk, run, climb out of a bowl, or push a ball to a target."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.composer.initializers.sampling import lift_clear, random_direction, random_heading
from mjxctrl.composer.task import Task
from mjxctrl.entities.arenas.bowl import bumpy_bowl
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import quadruped_model, terms

_TIME_LIMIT = 20
_BUMP_SPACING = 2  # Metres.


@dataclasses.dataclass(frozen=True)
class Move(Task):
    desired_speed: float  # m/s, forward.

    def build(self) -> mujoco.MjSpec:
        return quadruped_model.build(floor_size=_TIME_LIMIT * self.desired_speed)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return _set_down(physics, jnp.zeros(2), random_direction(key, 4))

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return _sense(physics)

    def reward(self, physics: Physics) -> jax.Array:
        speed, goal = physics.named.data.sensordata["velocimeter"][0], self.desired_speed
        moving = tolerance(
            speed, (goal, math.inf), margin=goal, value_at_margin=0.5, sigmoid="linear"
        )
        return _upright(physics) * moving


@dataclasses.dataclass(frozen=True)
class Escape(Task):
    def build(self) -> mujoco.MjSpec:
        spec = quadruped_model.build(floor_size=40)
        quadruped_model.add_terrain_and_rangefinders(spec)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        terrain_key, turn_key = jax.random.split(key)
        bumps = 2 * quadruped_model.TERRAIN_RADIUS // _BUMP_SPACING
        heights = bumpy_bowl(
            terrain_key, quadruped_model.TERRAIN_POINTS, bumps, lowest_bump=0.15, level_within=0.04
        )
        physics = physics.named.model.hfield_data.at["terrain"].set(heights.ravel())
        return _set_down(physics, jnp.zeros(2), random_direction(turn_key, 4))

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        distances = _readings(physics, mujoco.mjtSensor.mjSENS_RANGEFINDER)
        return _sense(physics) | {
            "origin": _in_torso_frame(physics, -physics.named.data.xpos["torso"]),
            "rangefinder": jnp.where(distances < 0, 1, jnp.tanh(distances)),
        }

    def reward(self, physics: Physics) -> jax.Array:
        distance = norm(physics.named.data.site_xpos["workspace"])
        return _upright(physics, allowed_tilt=20) * terms.ramp(
            distance, quadruped_model.TERRAIN_RADIUS
        )


@dataclasses.dataclass(frozen=True)
class Fetch(Task):
    def build(self) -> mujoco.MjSpec:
        spec = quadruped_model.build(floor_size=15)
        quadruped_model.add_walls_and_ball(spec)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        heading_key, place_key, throw_key = jax.random.split(key, 3)
        reach = 0.9 * physics.named.model.geom_size["floor", 0]
        own, ball = jax.random.uniform(place_key, (2, 2), minval=-reach, maxval=reach)
        physics = _set_down(physics, own, random_heading(heading_key))
        physics = physics.named.data.qpos.at[-7:-4].set(jnp.append(ball, 2))
        return physics.named.data.qvel.at[-6:-4].set(5 * jax.random.normal(throw_key, (2,)))

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        data = physics.named.data
        velocity, spin = data.qvel["ball_root"].reshape(2, 3)
        ball = jnp.stack(
            [data.xpos["ball"] - data.xpos["torso"], velocity - data.qvel["root"][:3], spin]
        )
        return _sense(physics) | {
            "ball_state": _in_torso_frame(physics, ball).ravel(),
            "target_position": _in_torso_frame(
                physics, data.site_xpos["target"] - data.xpos["torso"]
            ),
        }

    def reward(self, physics: Physics) -> jax.Array:
        data, model = physics.named.data, physics.named.model

        def ball_near(site: str, slack: jax.Array | float) -> jax.Array:
            distance = norm((data.site_xpos[site] - data.xpos["ball"])[:2])
            bounds, corner = (
                (0, model.site_size[site, 0] + slack),
                math.sqrt(2) * model.geom_size["floor", 0],
            )
            return tolerance(distance, bounds, margin=corner, value_at_margin=0, sigmoid="linear")

        reaching = ball_near("workspace", slack=model.geom_size["ball", 0])
        return _upright(physics) * reaching * (1 + ball_near("target", slack=0)) / 2


def _set_down(physics: Physics, xy: jax.Array, orientation: jax.Array) -> Physics:
    pose = jnp.concatenate([xy, jnp.zeros(1), orientation])
    return lift_clear(physics.named.data.qpos.at["root"].set(pose), "root")


def _sense(physics: Physics) -> dict[str, jax.Array]:
    data, sensors = physics.data, physics.named.data.sensordata
    loads = _readings(physics, mujoco.mjtSensor.mjSENS_FORCE, mujoco.mjtSensor.mjSENS_TORQUE)
    return {
        "egocentric_state": jnp.concatenate(
            [data.qpos[7:23], data.qvel[6:22], data.act]
        ),  # The legs.
        "torso_velocity": sensors["velocimeter"],
        "torso_upright": physics.named.data.xmat["torso", "zz"],
        "imu": sensors[["imu_accel", "imu_gyro"]],
        "force_torque": jnp.arcsinh(loads),
    }


def _readings(physics: Physics, *kinds: mujoco.mjtSensor) -> jax.Array:
    model = physics.model
    return physics.data.sensordata[
        np.repeat(np.isin(model.sensor_type, [*map(int, kinds)]), model.sensor_dim)
    ]


def _in_torso_frame(physics: Physics, vectors: jax.Array) -> jax.Array:
    return vectors @ physics.named.data.xmat["torso"].reshape(3, 3)


def _upright(physics: Physics, allowed_tilt: float = 0) -> jax.Array:
    return terms.upright(
        physics.named.data.xmat["torso", "zz"], math.cos(math.radians(allowed_tilt))
    )


_TASKS = {
    "walk": Move(desired_speed=0.5),
    "run": Move(desired_speed=5),
    "escape": Escape(),
    "fetch": Fetch(),
}
DOMAIN = Domain(
    _TASKS, time_limit=_TIME_LIMIT, control_timestep=0.02, extra=_TASKS, contact_slots=24
)
