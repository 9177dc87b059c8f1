"""Lift a prop."""

import itertools
import math

import jax

from mjxctrl.entities import parts
from mjxctrl.entities.arenas.table import Rest
from mjxctrl.entities.props.prop import Prop
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.manipulation.base import ANY_HEADING, Manipulation, lay

_RISE = 0.3  # Metres.


class Lift(Manipulation):
    """The reward rises in step with the prop's lowest corner. `height` is its pose's at rest."""

    def __init__(self, prop: Prop, height: float, **senses: bool):
        super().__init__(**senses)
        self.prop, self._rest = prop, Rest.of(prop, height)
        offsets = prop.outline.pos + prop.outline.size * list(itertools.product((-1, 1), repeat=3))
        self._corners = [
            parts.marker(prop.model.worldbody, f"vertex_{i}", 0.002, pos=offset, group=3)
            for i, offset in enumerate(offsets)
        ]
        self.add(prop)
        self._underside = self._rest.height + offsets[:, 2].min()
        self._goal = self.table.model.worldbody.add_site(
            name="target_height", type=parts.BOX, size=(1, 1, 1e-6), group=3, rgba=parts.FAINT_RED
        )
        self._hand_area = self.workspace("tcp_spawn_area", 0.1, 0.2, 0.4)
        self._prop_area = self.workspace("prop_spawn_area", 0.1, height, height)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        position_key, heading_key, hand_key = jax.random.split(key, 3)
        pose = self._prop_area(position_key), ANY_HEADING(heading_key)
        physics = lay(self.prop.set_pose(physics, *pose), self.prop, self._rest)
        physics = physics.bind(self._goal).set(pos=(0, 0, self._underside + _RISE))
        return self.place_hand(physics, hand_key, self._hand_area)

    def reward(self, physics: Physics) -> jax.Array:
        lowest = physics.bind(self._corners).xpos[:, 2].min()
        spare = lowest - physics.bind(self._goal).pos[2]
        return tolerance(spare, (0, math.inf), margin=_RISE, value_at_margin=0, sigmoid="linear")
