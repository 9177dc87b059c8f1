"""Swimmer: a chain of links that undulates through a dense fluid to a target."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.composer.initializers.sampling import random_joints, uniform
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.errors import check_count
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain

_NEAR_TARGET_CHANCE = 0.2
_PIVOT = (0, -0.05, 0)
_SOFT_STOP = {"solref_limit": (0.05, 1), "solimp_limit": (0, 0.8, 0.1, 0.5, 2)}


@dataclasses.dataclass(frozen=True)
class Swim(Task):
    n_links: int

    def __post_init__(self) -> None:
        check_count("n_links", self.n_links, 3, 100)

    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("swimmer", timestep=0.002, disable=["contact"])
        spec.option.density = 3000
        parts.floor(spec, (2, 2, 0.1), name="ground")
        parts.ball(spec.worldbody, "target", 0.1, pos=(1, 1, 0.05), material="target")
        spec.worldbody.add_light(name="target_light", pos=(1, 1, 1.5), diffuse=(1, 1, 1))
        parts.set_defaults(spec.default.joint, pos=_PIVOT)
        parts.set_defaults(spec.default.site, size=0.01, rgba=parts.INVISIBLE)

        link, bend = _add_head(spec, camera_scale=self.n_links / 6), 360 / self.n_links
        for i in range(self.n_links - 1):
            link = link.add_body(name=f"segment_{i}", pos=(0, 0.1, 0))
            link.add_joint(name=f"joint_{i}", range=(-bend, bend), armature=1e-6, **_SOFT_STOP)
            _add_skin(link, f"visual_{i}")
            _add_blade(link, f"inertial_{i}")
            link.add_site(name=f"site_{i}")
            parts.motor(spec, f"joint_{i}", gear=5e-4, name=f"motor_{i}")
            for kind in ("velocimeter", "gyro"):
                parts.sensor(spec, kind, f"{kind}_{i}", site=f"site_{i}")
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        joint_key, near_key, target_key = jax.random.split(key, 3)
        reach = jnp.where(jax.random.bernoulli(near_key, _NEAR_TARGET_CHANCE), 0.3, 2)
        target = reach * uniform(target_key, (-1, 1), (-1, 1))
        physics = physics.named.model.geom_pos.at["target", :2].set(target)
        physics = physics.named.model.light_pos.at["target_light", :2].set(target)
        return random_joints(physics, joint_key)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        by_link = physics.data.sensordata[12:].reshape(-1, 6)  # Linear, then angular velocity.
        return {
            "joints": physics.data.qpos[3:],
            "to_target": _nose_to_target(physics),
            "body_velocities": by_link[:, [0, 1, 5]].ravel(),
        }

    def reward(self, physics: Physics) -> jax.Array:
        distance, radius = (
            norm(_nose_to_target(physics)),
            physics.named.model.geom_size["target", 0],
        )
        return tolerance(distance, (0, radius), margin=5 * radius, sigmoid="long_tail")


def _nose_to_target(physics: Physics) -> jax.Array:
    data = physics.named.data
    return ((data.geom_xpos["target"] - data.geom_xpos["nose"]) @ data.xmat["head"].reshape(3, 3))[
        :2
    ]


def _add_head(spec: mujoco.MjSpec, camera_scale: float) -> mujoco.MjsBody:
    head = spec.worldbody.add_body(name="head", pos=(0, 0, 0.05))
    head.add_joint(name="rootx", type=parts.SLIDE, axis=parts.X)
    head.add_joint(name="rooty", type=parts.SLIDE, axis=parts.Y)
    head.add_joint(name="rootz")
    head.add_geom(
        name="head",
        type=parts.ELLIPSOID,
        size=(0.02, 0.04, 0.017),
        pos=(0, -0.022, 0),
        material="self",
        mass=0,
    )
    parts.ball(head, "nose", 0.004, pos=(0, -0.06, 0), material="effector", mass=0)
    parts.rod(
        head, "eyes", 0.004, (0.006, -0.054, 0.005), (-0.006, -0.054, 0.005), material="eye", mass=0
    )
    _add_blade(head, "inertial")
    _add_skin(head, "visual")
    head.add_site(name="head")
    head.add_light(name="light_1", pos=(0, 0, 1.5), diffuse=(0.8, 0.8, 0.8))
    for name, pos, axes in (
        ("tracking1", (0, -0.2, 0.5), (1, 0, 0, 0, 1, 1)),
        ("tracking2", (-0.9, 0.5, 0.15), (0, -1, 0, 0.3, 0, 1)),
    ):
        head.add_camera(
            name=name, pos=camera_scale * np.array(pos), xyaxes=axes, mode=parts.TRACK_COM, fovy=60
        )
    head.add_camera(name="eyes", pos=(0, -0.058, 0.005), xyaxes=(-1, 0, 0, *parts.Z))

    for geom in ("nose", "target"):
        parts.sensor(spec, "framepos", f"{geom}_pos", geom=geom)
    for axis in ("xaxis", "yaxis"):
        parts.sensor(spec, f"frame{axis}", f"head_{axis}", xbody="head")
    parts.sensor(spec, "velocimeter", "head_vel", site="head")
    parts.sensor(spec, "gyro", "head_gyro", site="head")
    return head


def _add_blade(link: mujoco.MjsBody, name: str) -> None:
    """The hidden plate that has the link's mass, and so sets its drag."""
    link.add_geom(
        name=name, type=parts.BOX, size=(0.001, 0.05, 0.01), mass=0.01, rgba=parts.INVISIBLE
    )


def _add_skin(link: mujoco.MjsBody, name: str) -> None:
    parts.rod(link, name, 0.01, (0, 0.05, 0), _PIVOT, mass=0)


DOMAIN = Domain(
    {"swimmer6": Swim(n_links=6), "swimmer15": Swim(n_links=15)},
    time_limit=30,
    control_timestep=0.03,
)
