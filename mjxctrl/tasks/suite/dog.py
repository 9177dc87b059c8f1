"""Dog: a detailed pharaoh hound stands, moves at a set speed, or fetches a ball."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import random_heading, uniform
from mjxctrl.composer.task import Task
from mjxctrl.entities import assets
from mjxctrl.physics.physics import Physics, at_rest, backend_of
from mjxctrl.rewards import tolerance
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import terms

_TIME_LIMIT = 15
_UPRIGHT_COSINE = math.cos(math.radians(30))
_STAND_FRACTION = 0.9  # Of the reference pose's heights.
_WEIGHT_BEARERS, _TRUNK = ["torso", "pelvis"], ["skull", "torso", "pelvis"]
_PADS = ["palm_L", "palm_R", "sole_L", "sole_R"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stand(Task):
    observe_reward_factors: bool = False

    def build(self) -> mujoco.MjSpec:
        return _alone(floor_size=_TIME_LIMIT)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        heading_key, push_key, muscle_key = jax.random.split(key, 3)
        physics = physics.named.data.qpos.at[3:7].set(random_heading(heading_key))
        physics = physics.named.data.qvel.at[[0, 1, 5]].set(2 * jax.random.normal(push_key, (3,)))
        low, high = physics.named.model.actuator_ctrlrange[:].T
        return physics.named.data.act.at[:].set(
            jax.random.uniform(muscle_key, low.shape, float, low, high)
        )

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        factors = {"reward_factors": self._factors(physics)} if self.observe_reward_factors else {}
        return self._sense(physics) | factors

    def reward(self, physics: Physics) -> jax.Array:
        return self._factors(physics).prod()

    def _sense(self, physics: Physics) -> dict[str, jax.Array]:
        data, model = physics.named.data, physics.model
        is_hinge = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
        return {
            "joint_angles": data.qpos[model.jnt_qposadr[is_hinge]],
            "joint_velocites": data.qvel[model.jnt_dofadr[is_hinge]],  # dm_control's spelling.
            "torso_pelvis_height": data.xpos[_WEIGHT_BEARERS, "z"],
            "z_projection": data.xmat[_TRUNK, 6:].ravel(),
            "torso_com_velocity": _own_velocity(physics),
            "inertial_sensors": data.sensordata[["accelerometer", "velocimeter", "gyro"]],
            "foot_forces": data.sensordata[["foot_L", "foot_R", "hand_L", "hand_R"]],
            "touch_sensors": data.sensordata[_PADS],
            "actuator_state": physics.data.act,
        }

    def _factors(self, physics: Physics) -> jax.Array:
        data, standing = physics.named.data, at_rest(backend_of(physics)).named.data
        stand_height = _STAND_FRACTION * standing.xpos[_WEIGHT_BEARERS, "z"]
        tall = tolerance(
            data.xpos[_WEIGHT_BEARERS, "z"], (stand_height, math.inf), margin=stand_height
        )
        upright = terms.upright(data.xmat[_TRUNK, "zz"], _UPRIGHT_COSINE)
        weight = -physics.model.opt.gravity[2] * physics.named.model.body_subtreemass["torso"]
        on_paws = tolerance(
            data.sensordata[_PADS].sum(), (weight, math.inf), weight, "linear", value_at_margin=0.9
        )
        return jnp.hstack([tall, upright, on_paws])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Move(Stand):
    move_speed: float  # m/s; anything from this to twice this will do.

    def build(self) -> mujoco.MjSpec:
        return _alone(floor_size=_TIME_LIMIT * self.move_speed)

    def _factors(self, physics: Physics) -> jax.Array:
        bounds, margin = (self.move_speed, 2 * self.move_speed), max(1, self.move_speed)
        moving = tolerance(_own_velocity(physics)[0], bounds, margin, "linear", value_at_margin=0)
        return jnp.append(super()._factors(physics), (4 * moving + 1) / 5)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fetch(Stand):
    def build(self) -> mujoco.MjSpec:
        return assets.read_model("suite/dog.xml")

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        """The ball is thrown from the edge, roughly at the middle."""
        dog_key, throw_key, aim_key = jax.random.split(key, 3)
        physics = super().initialize(physics, dog_key)
        bearing, peak, speed = uniform(throw_key, (0, 2 * math.pi), (0, 3), (0, 5))
        outward = jnp.array([jnp.sin(bearing), jnp.cos(bearing)])
        start = 0.75 * physics.named.model.geom_size["floor", 0] * outward
        aim = 0.05 * jax.random.normal(aim_key, (2,)) - outward
        climb = jnp.sqrt(-2 * physics.model.opt.gravity[2] * peak)
        physics = physics.named.data.qpos.at[-7:-4].set(jnp.append(start, 0.05))
        return physics.named.data.qvel.at[-6:-3].set(jnp.append(speed * aim, climb))

    def _sense(self, physics: Physics) -> dict[str, jax.Array]:
        data = physics.named.data
        head, frame, ball = (
            data.site_xpos["head"],
            data.site_xmat["head"].reshape(3, 3),
            data.geom_xpos["ball"],
        )
        closing = _velocity_at(physics, "ball", ball) - _velocity_at(physics, "skull", head)
        return super()._sense(physics) | {
            "ball_state": (jnp.stack([ball - head, closing]) @ frame).ravel(),
            "target_position": (data.geom_xpos["target"] - head) @ frame,
        }

    def _factors(self, physics: Physics) -> jax.Array:
        data, model = physics.named.data, physics.named.model
        ball, target_radius = data.geom_xpos["ball"], model.geom_size["target", 0]
        to_mouth = norm(ball - data.site_xpos[["upper_bite", "lower_bite"]]).mean()
        to_target = norm(ball - data.geom_xpos["target"])
        in_mouth = tolerance(to_mouth, (0, model.site_size["upper_bite", 0]), 2, "reciprocal")
        reaching = jnp.where(to_target < 2 * target_radius, 1, (6 * in_mouth + 1) / 7)
        brought = tolerance(
            to_target, (0, target_radius), model.geom_size["floor", 0], "reciprocal"
        )
        return jnp.hstack([super()._factors(physics), reaching, (1 + brought) / 2])


def _own_velocity(physics: Physics) -> jax.Array:
    """Of the centre of mass, in the torso's frame."""
    data = physics.named.data
    return data.sensordata["torso_linvel"] @ data.xmat["torso"].reshape(3, 3)


def _velocity_at(physics: Physics, body: str, point: jax.Array) -> jax.Array:
    data = physics.named.data
    spin, velocity = data.cvel[body].reshape(2, 3)
    return velocity + jnp.cross(
        spin, point - data.subtree_com[physics.named.model.body_rootid[body]]
    )


def _alone(floor_size: float) -> mujoco.MjSpec:
    """The dog without what it needs to play fetch."""
    spec = assets.read_model("suite/dog.xml")
    spec.geom("floor").size = (floor_size, floor_size, 0.1)
    walls = [spec.geom(f"wall_{side}") for side in ("px", "nx", "py", "ny")]
    for element in (
        spec.camera("ball"),
        spec.camera("head"),
        spec.geom("target"),
        *walls,
        spec.body("ball"),
    ):
        spec.delete(element)
    return spec


_TASKS = {
    "stand": Stand(),
    "walk": Move(move_speed=1),
    "trot": Move(move_speed=3),
    "run": Move(move_speed=9),
    "fetch": Fetch(),
}
# In C, the most contacts of a random episode are usually 25, and 45 in one episode of a hundred.
DOMAIN = Domain(
    _TASKS, time_limit=_TIME_LIMIT, control_timestep=0.015, extra=_TASKS, contact_slots=80
)
