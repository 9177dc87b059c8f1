"""Collect the targets in a maze."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.entities.props.targets import GREEN, Collectibles
from mjxctrl.errors import UsageError
from mjxctrl.physics.physics import Physics
from mjxctrl.tasks.locomotion.maze import InMaze, are_numbers


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Forage(InMaze):
    """Each target gives its kind's reward once, when any part of the walker first touches it.

    The episode ends with the last target or a fall: as in dm_control, with discount 1.

    Attributes:
      rewards: For each kind of target.
      colours: (r, g, b) for each kind.
      proportions: Of the kinds. The default is equal.
      shuffle_colours: Each episode deals the colours to the kinds anew.
      target_radius: In metres.
      target_height: Of the centres, in metres.
      aliveness_reward: For each step.
      least_aliveness: The walker has fallen when its `aliveness` is below this.
      ends_on_fall: It has also fallen when anything but its feet touches the ground.
      random_spawn: It starts at any of the maze's spawns, and else at the first.
      random_yaw: It faces any way, and else along x.
    """

    rewards: Sequence[float] = (1.0,)
    colours: Sequence[Sequence[float]] = (GREEN,)
    proportions: Sequence[float] | None = None
    shuffle_colours: bool = False

    def __post_init__(self) -> None:
        self._check_kinds()
        super().__post_init__()
        self.arena.attach(self._targets)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        maze_key, target_key, spawn_key, yaw_key = jax.random.split(key, 4)
        physics = self._place_targets(self.arena.initialize(physics, maze_key), target_key)
        # dm_control looks for touches before it has moved the walker from the origin, so a low
        # target in the middle of the maze is collected at once, and rewarded in the first step.
        physics = self._targets.collect(physics)
        return self.before_step(self._spawn(physics, spawn_key, yaw_key), key)

    def before_step(self, physics: Physics, key: jax.Array) -> Physics:
        is_due = self._targets.is_used(physics) & (physics.data.time == 0)
        return self.remember(physics, is_paid=self._targets.is_collected(physics) & ~is_due)

    def reward(self, physics: Physics) -> jax.Array:
        is_new = self._targets.is_collected(physics) & ~self.recall(physics, "is_paid")
        worth = jnp.array(self.rewards, float)[self._kinds]
        return self.aliveness_reward + jnp.where(is_new, worth, 0).sum()

    def truncated(self, physics: Physics) -> jax.Array:
        return self._targets.is_collected(physics).all() | self._has_fallen(physics)

    def metrics(self, physics: Physics) -> dict[str, jax.Array]:
        return {"targets_left": (~self._targets.is_collected(physics)).sum()}

    def _place_targets(self, physics: Physics, key: jax.Array) -> Physics:
        place_key, colour_key = jax.random.split(key)
        cells, count = self.arena.targets(physics)
        lots = jax.random.uniform(place_key, (len(cells),))
        cells = cells[jnp.argsort(jnp.where(jnp.arange(len(cells)) < count, lots, 1))]
        is_used = jnp.asarray(self._in_use)[count]
        positions = cells[jnp.cumsum(is_used) - 1].at[:, 2].set(self.target_height)
        colours = jnp.array(self.colours, float)
        if self.shuffle_colours:
            colours = jax.random.permutation(colour_key, colours)
        return self._targets.place(physics, positions, colours[self._kinds], is_used)

    @functools.cached_property
    def _targets(self) -> Collectibles:
        return Collectibles(len(self._kinds), self.target_radius, self.walker.geoms)

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        """[targets in the maze, kind]: how many are of that kind, by the largest remainders."""
        weights = np.ones(len(self.rewards)) if self.proportions is None else self.proportions
        fractions = np.divide(weights, np.sum(weights))
        totals = np.arange(self.arena.most_targets + 1)[:, None]
        shares = (fractions * totals).astype(np.int32)
        order = np.argsort(fractions - shares / np.maximum(totals, 1), kind="stable")[:, ::-1]
        return shares + (np.argsort(order) < totals - shares.sum(1, keepdims=True))

    @functools.cached_property
    def _kinds(self) -> np.ndarray:
        """Of each sphere."""
        return np.repeat(np.arange(len(self.rewards), dtype=np.int32), self._shares.max(0))

    @property
    def _in_use(self) -> np.ndarray:
        """[targets in the maze, sphere]."""
        rank = np.arange(len(self._kinds)) - np.searchsorted(self._kinds, self._kinds)
        return rank < self._shares[:, self._kinds]

    def _check_kinds(self) -> None:
        kinds = len(self.rewards) if isinstance(self.rewards, Sequence | np.ndarray) else 0
        if not (kinds and are_numbers(self.rewards, (kinds,))):
            raise UsageError(
                f"rewards must have a number for each kind of target, such as (1.0,); got "
                f"{self.rewards!r}."
            )
        if not are_numbers(self.colours, (kinds, 3)):
            raise UsageError(
                f"colours must have an (r, g, b) for each of the {kinds} rewards; got "
                f"{self.colours!r}."
            )
        weights = self.proportions
        if weights is not None and not (are_numbers(weights, (kinds,)) and min(weights) > 0):
            raise UsageError(
                f"proportions must have a positive number for each of the {kinds} rewards; got "
                f"{weights!r}."
            )
