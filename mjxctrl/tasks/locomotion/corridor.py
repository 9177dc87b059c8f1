"""Run along a corridor."""

import dataclasses

import jax
import jax.numpy as jnp

from mjxctrl.errors import check_positive
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.locomotion.base import Locomotion
from mjxctrl.variations.base import Parameter, evaluate


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RunThroughCorridor(Locomotion):
    """The reward is 1 at the target speed along x, and 0 at rest or at twice that speed.

    Attributes:
      target_speed: In m/s.
      start_position: (x, y, z), or a variation.
      start_yaw: In radians, or a variation.
      ends_on_fall: Whether the episode ends when anything but the feet touches the ground.
      lowest_height: The episode ends when an end effector is below this.
    """

    target_speed: float = 3.0
    start_position: Parameter = (0, 0, 0)
    start_yaw: Parameter = 0.0
    ends_on_fall: bool = True
    lowest_height: float = -0.5

    def __post_init__(self) -> None:
        check_positive(target_speed=self.target_speed)
        super().__post_init__()

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        position_key, yaw_key = jax.random.split(key)
        position = evaluate(self.start_position, position_key)
        return self.walker.stand(physics, position, evaluate(self.start_yaw, yaw_key))

    def reward(self, physics: Physics) -> jax.Array:
        speed, goal = self.walker.velocity(physics)[0], self.target_speed
        return tolerance(speed, (goal, goal), margin=goal, value_at_margin=0, sigmoid="linear")

    def terminated(self, physics: Physics) -> jax.Array:
        sank = jnp.any(physics.bind(self.walker.end_effectors).xpos[:, 2] < self.lowest_height)
        return sank | self.walker.fell(physics, self.arena) if self.ends_on_fall else sank

    def metrics(self, physics: Physics) -> dict[str, jax.Array]:
        return {"distance": physics.bind(self.walker.torso).xpos[0]}
