"""Stacker: a planar arm stacks boxes until one is at the target, and lets go."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import contact_free, resample, uniform
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.errors import check_count
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import planar_arm

_HALF_SIDE = 0.022
_HAND_CLEARANCE = 0.1


@dataclasses.dataclass(frozen=True)
class Stack(Task):
    n_boxes: int
    fully_observable: bool = True

    def __post_init__(self) -> None:
        check_count("n_boxes", self.n_boxes, 1, 4)

    @property
    def _boxes(self) -> list[str]:
        return [f"box{i}" for i in range(self.n_boxes)]

    def _joints(self, axes: str) -> list[str]:
        return [f"{box}_{axis}" for box in self._boxes for axis in axes]

    def build(self) -> mujoco.MjSpec:
        spec = planar_arm.build("planar stacker", contact_time_constant=0.01)
        cube = {"type": parts.BOX, "size": [_HALF_SIDE] * 3}
        for i, name in enumerate(self._boxes):
            box = planar_arm.add_prop(spec, name, x=(5 - i) / 10)
            box.add_geom(name=name, material="self", **cube)
            box.add_site(name=name)
        target = spec.worldbody.add_body(name="target", pos=(0, 0.001, _HALF_SIDE))
        target.add_geom(name="target", material="target", **cube, **parts.GHOST)
        target.add_site(name="target")
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return resample(physics, key, self._draw, contact_free)

    def _draw(self, physics: Physics, key: jax.Array) -> Physics:
        arm_key, storey_key, target_key, box_key = jax.random.split(key, 4)
        height = _HALF_SIDE * (1 + 2 * jax.random.randint(storey_key, (), 0, self.n_boxes))
        target = jnp.append(uniform(target_key, (-0.37, 0.37)), height)
        physics = planar_arm.random_pose(physics, arm_key)
        physics = physics.named.model.body_pos.at["target", ["x", "z"]].set(target)
        poses = uniform(box_key, *[(0.1, 0.3), (0, 0.7), (0, 2 * math.pi)] * self.n_boxes)
        return physics.named.data.qpos.at[self._joints("xzy")].set(poses)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        if not self.fully_observable:
            return planar_arm.sense(physics)
        return planar_arm.sense(physics) | {
            "hand_pos": planar_arm.pose(physics, "hand"),
            "box_pos": jnp.stack([planar_arm.pose(physics, box) for box in self._boxes]),
            "box_vel": physics.named.data.qvel[self._joints("xyz")],
            "target_pos": physics.named.data.xpos["target", ["x", "z"]],
        }

    def reward(self, physics: Physics) -> jax.Array:
        nearest = jnp.array(
            [planar_arm.distance(physics, box, "target") for box in self._boxes]
        ).min()
        hand = planar_arm.distance(physics, "grasp", "target")
        let_go = tolerance(hand, (_HAND_CLEARANCE, math.inf), margin=planar_arm.CLOSE)
        return tolerance(nearest, margin=2 * _HALF_SIDE) * let_go


_TASKS = {"stack_2": Stack(n_boxes=2), "stack_4": Stack(n_boxes=4)}
DOMAIN = Domain(_TASKS, time_limit=10, control_timestep=0.01, extra=_TASKS, contact_slots=48)
