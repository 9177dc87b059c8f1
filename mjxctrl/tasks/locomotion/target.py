"""Go to a point on the floor, and stay there."""

import dataclasses
from typing import cast

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.composer.observation.observable import Observable
from mjxctrl.entities import parts
from mjxctrl.entities.arenas.floor import Floor
from mjxctrl.errors import UsageError, check_count, check_positive
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm
from mjxctrl.tasks.locomotion.base import Locomotion
from mjxctrl.variations import Uniform
from mjxctrl.variations.base import Parameter, evaluate


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class GoToTarget(Locomotion):
    """The reward is 1 in each step near the target. A fall ends the episode.

    Attributes:
      radius: How near, in metres.
      target_position: (x, y), or a variation. The default is anywhere in the middle of a `Floor`.
      start_position: Likewise, for the walker.
      start_yaw: In radians, or a variation.
      moves_after: The target is drawn again after so many rewarded steps. None is never.
    """

    radius: float = 1.0
    target_position: Parameter | None = None
    start_position: Parameter | None = None
    start_yaw: Parameter = 0.0
    moves_after: int | None = None

    def __post_init__(self) -> None:
        check_positive(radius=self.radius)
        if self.moves_after is not None:
            check_count("moves_after", self.moves_after, 1, 10**9)
        is_placed = self.target_position is not None and self.start_position is not None
        if not (is_placed or isinstance(self.arena, Floor)):
            raise UsageError("Off a Floor, GoToTarget needs a target_position and start_position.")
        super().__post_init__()
        parts.marker(
            self.arena.model.worldbody, "target", self.radius / 10, rgba=(0.9, 0.6, 0.6, 1)
        )
        self.walker.observables["target"] = Observable(
            lambda physics: self.walker.to_egocentric(physics, self._to_target(physics))
        )

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        target_key, position_key, yaw_key = jax.random.split(key, 3)
        physics = physics.bind(self._target).set(pos=self._draw(self.target_position, target_key))
        position = self._draw(self.start_position, position_key)
        physics = self.walker.stand(physics, position, evaluate(self.start_yaw, yaw_key))
        return self.remember(physics, rewarded=0) if self.moves_after else physics

    def after_step(self, physics: Physics, key: jax.Array) -> Physics:
        if not self.moves_after:
            return physics
        rewarded, target = self.recall(physics, "rewarded"), physics.bind(self._target)
        moves = rewarded >= self.moves_after
        physics = target.set(
            pos=jnp.where(moves, self._draw(self.target_position, key), target.pos)
        )
        physics = physics.kinematics()
        rewarded = jnp.where(moves, 0, rewarded) + self._is_near(physics)
        return self.remember(physics, rewarded=rewarded)

    def reward(self, physics: Physics) -> jax.Array:
        return self._is_near(physics).astype(float)

    def terminated(self, physics: Physics) -> jax.Array:
        return self.walker.fell(physics, self.arena)

    @property
    def _target(self) -> mujoco.MjsSite:
        return self.arena.model.find("site", "target")

    def _to_target(self, physics: Physics) -> jax.Array:
        return physics.bind(self._target).pos - physics.bind(self.walker.torso).xpos

    def _is_near(self, physics: Physics) -> jax.Array:
        return norm(self._to_target(physics)[:2]) < self.radius

    def _draw(self, position: Parameter | None, key: jax.Array) -> jax.Array:
        if position is None and isinstance(self.arena, Floor):
            position = Uniform(-np.array(self.arena.size) / 2, np.array(self.arena.size) / 2)
        return jnp.append(evaluate(cast(Parameter, position), key).astype(float), 0)
