"""Stack bricks in the order that a translucent stack shows.

A brick's number is its colour's. dm_control fixes the bottom brick by recompiling the model without
its joint. Here the model's first brick, or `slot`, is always the fixed one. It takes the bottom
brick's colour and observations, and the other slots take the other bricks' in their order.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl import rotations
from mjxctrl.composer.initializers.props import place_props
from mjxctrl.entities.arenas.table import Rest
from mjxctrl.entities.props.brick import HEIGHT, Brick
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.manipulation.base import ANY_HEADING, HOVER, Manipulation, lay

_COLOURS = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (1, 0, 1)
_HINT_POSITION = 0.2, 0.1, 0
_HINT_HEADING = -math.sin(math.pi / 8), 0, 0, math.cos(math.pi / 8)
_CLOSE, _CLICKED = 0.01, 0.001  # Metres of misfit.


class _Stacking(Manipulation):
    """The reward is the mean over the pairs of bricks that the goal has one on the other.

    Attributes:
      bricks: By slot.
    """

    _closeness_weight: float  # Beside a weight of 1 for being joined.

    def __init__(self, goal: list[int], count: int, fixed: bool, shuffled: bool, **senses: bool):
        super().__init__(**senses)
        self._goal, self._shuffled = np.array(goal, np.int32), shuffled
        self.bricks = [Brick(colour) for colour in _COLOURS[:count]]
        self._hints = [Brick(colour, hint=True) for colour in _COLOURS[:count]]
        for slot, (brick, hint) in enumerate(zip(self.bricks, self._hints, strict=True)):
            self.add(brick, free=slot > 0 or not fixed)
            self.add(hint, free=False)
        for level, number in enumerate(goal):
            body = self._hints[number].root_body
            body.pos, body.quat = _HINT_POSITION + np.array([0, 0, level * HEIGHT]), _HINT_HEADING
        self._hand_area = self.workspace("tcp_spawn_area", 0.1, 0.15, 0.4)
        self._brick_area = self.workspace("prop_spawn_area", 0.1, HOVER, HOVER)
        if shuffled:
            self._reveal("desired_order", lambda physics: self.goal(physics).astype(float))
            self._observe_by_number()

    def goal(self, physics: Physics) -> jax.Array:
        """The numbers of the bricks to stack, from the bottom up."""
        return self.recall(physics, "goal") if self._shuffled else jnp.asarray(self._goal)

    def reward(self, physics: Physics) -> jax.Array:
        misfits = [[x.misfit(physics, below) for x in self.bricks] for below in self.bricks]
        slots = self._slots(physics)[self.goal(physics)]
        misfit = jnp.array(misfits)[slots[:-1], slots[1:]]
        close = tolerance(misfit, (0, _CLOSE), margin=10 * _CLOSE)
        clicked = tolerance(misfit, (0, _CLICKED), margin=_CLICKED)
        return jnp.mean(self._closeness_weight * close + clicked) / (1 + self._closeness_weight)

    def _slots(self, physics: Physics) -> jax.Array:
        """Of each brick, by its number."""
        numbers, bottom = jnp.arange(len(self.bricks)), self.goal(physics)[0]
        return jnp.where(numbers == bottom, 0, numbers + (numbers < bottom))

    def _set_goal(self, physics: Physics, goal: jax.Array) -> Physics:
        physics = self.remember(physics, goal=goal.astype(jnp.int32))
        for brick, number in zip(self.bricks, jnp.argsort(self._slots(physics)), strict=True):
            colour = jnp.append(jnp.array(_COLOURS, float)[number], 1)
            physics = physics.bind(brick.geoms).set(rgba=colour)
        # A hint that the goal leaves out stays at the origin, as in dm_control.
        for i, hint in enumerate(self._hints):
            is_shown, level = (goal == i).any(), jnp.argmax(goal == i)
            position = is_shown * jnp.array(_HINT_POSITION).at[2].add(level * HEIGHT)
            heading = jnp.where(is_shown, np.array(_HINT_HEADING), np.array(rotations.IDENTITY))
            physics = hint.set_pose(physics, position, heading)
        return physics

    def _arrange(self, physics: Physics, positions: jax.Array, headings: jax.Array) -> Physics:
        """Gives each brick its pose, by its number."""
        for brick, number in zip(self.bricks, jnp.argsort(self._slots(physics)), strict=True):
            physics = brick.set_pose(physics, positions[number], headings[number])
        return physics

    def _observe_by_number(self) -> None:
        def of_brick(number: int, readers: list[Callable]) -> Callable[[Physics], jax.Array]:
            return lambda physics: jnp.stack([x(physics) for x in readers])[
                self._slots(physics)[number]
            ]

        for name in self.bricks[0].observables:
            readers = [brick.observables[name].function for brick in self.bricks]
            for number, brick in enumerate(self.bricks):
                brick.observables[name].function = of_brick(number, readers)

    def remember_model(self, physics: Physics, model: mujoco.MjModel) -> Physics:
        """Reads the goal from the hints. In dm_control's models, any brick may be the fixed one."""
        if not self._shuffled:
            return physics
        bricks, hints = (
            [model.body(x.namespace) for x in group] for group in (self.bricks, self._hints)
        )
        shown = [number for number, hint in enumerate(hints) if hint.pos.any()]
        (fixed,) = (brick for brick in bricks if not brick.jntnum[0])
        physics = self.bricks[0].set_pose(physics, fixed.pos, fixed.quat)
        return self._set_goal(physics, jnp.array(sorted(shown, key=lambda x: hints[x].pos[2])))


class Stack(_Stacking):
    """Stack `height` of `count` scattered bricks. The bottom one may be `fixed` to the table."""

    _closeness_weight = 0.1

    def __init__(
        self, count: int, height: int, *, fixed: bool = True, shuffled: bool = False, **senses: bool
    ):
        super().__init__(list(range(height)), count, fixed, shuffled, **senses)
        self._loose, self._rest = self.bricks[fixed:], Rest.of(Brick(), HOVER)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        brick_key, goal_key, hand_key = jax.random.split(key, 3)
        physics = place_props(physics, brick_key, self.bricks, self._brick_area, ANY_HEADING)
        if self._shuffled:
            poses = zip(*(brick.get_pose(physics) for brick in self.bricks), strict=True)
            order = jax.random.permutation(goal_key, len(self.bricks))
            physics = self._set_goal(physics, order[: len(self._goal)])
            physics = self._arrange(physics, *map(jnp.stack, poses))
        for brick in self._loose:
            physics = lay(physics, brick, self._rest)
        return self.place_hand(physics, hand_key, self._hand_area)


class Reassemble(_Stacking):
    """Take a stack apart and rebuild it on its fixed bottom brick: reversed, or `shuffled`."""

    _closeness_weight = 0.0

    def __init__(self, count: int, *, shuffled: bool = False, **senses: bool):
        super().__init__([0, *range(count - 1, 0, -1)], count, True, shuffled, **senses)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        order_key, goal_key, stack_key, hand_key = jax.random.split(key, 4)
        order = jnp.arange(len(self.bricks))
        if self._shuffled:
            order = jax.random.permutation(order_key, order)
            goal = order.at[1:].set(jax.random.permutation(goal_key, order[1:]))
            physics = self._set_goal(physics, goal)
        positions, headings = self._draw_stack(stack_key)
        levels = jnp.argsort(order)
        physics = self._arrange(physics, positions[levels], headings[levels])
        return self.place_hand(physics, hand_key, self._hand_area)

    def _draw_stack(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Poses from the bottom up. A brick fits on the one below it either way round."""
        position_key, heading_key, key = jax.random.split(key, 3)
        levels, up = np.arange(len(self.bricks))[:, None], np.array([0, 0, 1])
        half_turns = jnp.cumsum(jax.random.bernoulli(key, shape=levels.shape) & (levels > 0), 0)
        turns = rotations.from_vector(math.pi * half_turns * up)
        positions = self._brick_area(position_key) + levels * HEIGHT * up
        return positions, rotations.multiply(ANY_HEADING(heading_key), turns)
