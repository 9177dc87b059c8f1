"""Climb out of a bowl."""

import dataclasses
import math

import jax
import jax.numpy as jnp

from mjxctrl.composer.entity import free_joint
from mjxctrl.composer.initializers.sampling import lift_clear, random_direction
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.entities.arenas.bowl import Bowl
from mjxctrl.errors import UsageError
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm
from mjxctrl.tasks.locomotion.base import Locomotion

_LEVEL_ENOUGH = math.cos(math.radians(30))


@dataclasses.dataclass(frozen=True, eq=False)
class Escape(Locomotion):
    """The reward rises with the distance from the middle, if the walker is the right way up.

    It starts any way up. The distance is that of its site "head" if it has one, else its torso's.
    """

    arena: Bowl

    ends_with_forward = False  # This task of dm_control's does not use `bind` for the action.

    def __post_init__(self) -> None:
        if not isinstance(self.arena, Bowl):
            raise UsageError(f"Escape needs a Bowl; got {type(self.arena).__name__}.")
        super().__post_init__()
        self.walker.observables["origin"] = Observable(
            lambda physics: self.walker.to_egocentric(
                physics, -physics.bind(self.walker.torso).xpos
            )
        )

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        # As in dm_control, this clears the floor, and the terrain is drawn afterwards.
        if not (root := free_joint(self.walker.root_body)):
            return self.walker.stand(physics)
        physics = self.walker.set_pose(physics, jnp.zeros(3), random_direction(key, 4))
        return lift_clear(physics, root)

    def reward(self, physics: Physics) -> jax.Array:
        head = self.walker.model.spec.site("head") or self.walker.torso
        distance, rim = norm(physics.bind(head).xpos), self.arena.radius
        upright = (1 + self.walker.uprightness(physics)) / (1 + _LEVEL_ENOUGH)
        return jnp.clip(upright, 0, 1) * jnp.minimum(distance / rim, 1)
