"""Put a brick on a pedestal, and let go."""

import functools
import math

import jax

from mjxctrl.composer.entity import Entity
from mjxctrl.composer.initializers.props import place_props
from mjxctrl.entities.arenas.table import Rest
from mjxctrl.entities.props.brick import Brick
from mjxctrl.entities.props.pedestal import RADIUS, TARGET_RADIUS, Pedestal
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.manipulation.base import ANY_HEADING, HOVER, Manipulation, distance, lay

_PLACING_WEIGHT = 10

_within = functools.partial(tolerance, sigmoid="long_tail")


class Place(Manipulation):
    """Rewards the hand for nearing the brick until that is in place, and then for leaving it."""

    def __init__(self, top: Entity, **senses: bool):
        super().__init__(**senses)
        top.observables.clear()
        self.brick, self.pedestal = Brick(), Pedestal(top)
        self._rest = Rest.of(self.brick, HOVER)
        self.add(self.brick)
        self.add(self.pedestal, free=False)
        self._hand_area = self.workspace("tcp_spawn_area", 0.1, RADIUS + 0.1, 0.4)
        self._brick_area = self.workspace("prop_spawn_area", 0.1, HOVER, HOVER)
        self._pedestal_area = self.workspace("pedestal_spawn_area", 0.1, RADIUS, RADIUS + 0.1)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        pedestal_key, hand_key, brick_key = jax.random.split(key, 3)
        physics = self.pedestal.set_pose(physics, self._pedestal_area(pedestal_key))
        physics = self.place_hand(physics, hand_key, self._hand_area, ignoring=[self.brick])
        physics = place_props(physics, brick_key, [self.brick], self._brick_area, ANY_HEADING)
        return lay(physics, self.brick, self._rest)

    def reward(self, physics: Physics) -> jax.Array:
        hand, target = self.hand.position(physics), self.pedestal.position(physics)
        brick, near = physics.bind(self.brick.root_body).xpos, TARGET_RADIUS
        holding = _within(distance(hand, brick), (0, near), margin=near)
        placed = _within(distance(brick, target), (0, near), margin=near)
        away = _within(distance(hand, target), (4 * near, math.inf), margin=3 * near)
        return (holding * (1 - placed) + (away + _PLACING_WEIGHT) * placed) / (1 + _PLACING_WEIGHT)
