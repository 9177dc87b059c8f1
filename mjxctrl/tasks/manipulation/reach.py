"""Bring the hand to a target."""

import jax

from mjxctrl.composer.initializers.props import place_props
from mjxctrl.entities import parts
from mjxctrl.entities.arenas.table import Rest
from mjxctrl.entities.props.brick import Brick
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.manipulation.base import ANY_HEADING, Manipulation, distance, lay

_RADIUS = 0.05
_DROP = 0.001


class ReachSite(Manipulation):
    """The target is a ball in the air."""

    def __init__(self, **senses: bool):
        super().__init__(**senses)
        world = self.table.model.worldbody
        self.target = parts.marker(world, "target_site", _RADIUS, rgba=parts.FAINT_RED)
        self._hand_area = self.workspace("tcp_spawn_area", 0.2, 0.02, 0.4)
        self._target_area = self.workspace("target_spawn_area", 0.2, 0.02, 0.4)
        self._reveal("target_position", lambda physics: physics.bind(self.target).pos)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        hand_key, target_key = jax.random.split(key)
        physics = self.place_hand(physics, hand_key, self._hand_area)
        return physics.bind(self.target).set(pos=self._target_area(target_key))

    def reward(self, physics: Physics) -> jax.Array:
        return _nearness(self.hand.position(physics), physics.bind(self.target).xpos)


class ReachBrick(Manipulation):
    """The target is a brick on the table."""

    def __init__(self, **senses: bool):
        super().__init__(**senses)
        self.brick = Brick()
        self._rest = Rest.of(self.brick, _DROP)
        parts.marker(self.brick.model.worldbody, "target_site", _RADIUS, group=3)
        self.add(self.brick)
        self._hand_area = self.workspace("tcp_spawn_area", 0.1, 0.2, 0.4)
        self._brick_area = self.workspace("target_spawn_area", 0.1, _DROP, _DROP)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        hand_key, brick_key = jax.random.split(key)
        physics = self.place_hand(physics, hand_key, self._hand_area, ignoring=[self.brick])
        physics = place_props(physics, brick_key, [self.brick], self._brick_area, ANY_HEADING)
        return lay(physics, self.brick, self._rest)

    def reward(self, physics: Physics) -> jax.Array:
        return _nearness(self.hand.position(physics), physics.bind(self.brick.root_body).xpos)


def _nearness(hand: jax.Array, target: jax.Array) -> jax.Array:
    return tolerance(distance(hand, target), (0, _RADIUS), margin=_RADIUS)
