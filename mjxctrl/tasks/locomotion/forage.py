"""Collect the targets in a maze."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.entities.arenas.mazes import Maze
from mjxctrl.entities.props.targets import GREEN, Collectibles
from mjxctrl.errors import UsageError, check_positive
from mjxctrl.physics.physics import Physics
from mjxctrl.tasks.locomotion.base import Locomotion

_MOST_TARGETS = 256


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Forage(Locomotion):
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

    arena: Maze = dataclasses.field(kw_only=False)
    rewards: Sequence[float] = (1.0,)
    colours: Sequence[Sequence[float]] = (GREEN,)
    proportions: Sequence[float] | None = None
    shuffle_colours: bool = False
    target_radius: float = 0.6
    target_height: float = 1.0
    aliveness_reward: float = 0.0
    least_aliveness: float = -0.5
    ends_on_fall: bool = True
    random_spawn: bool = True
    random_yaw: bool = True

    ends_with_forward = False

    def __post_init__(self) -> None:
        if not isinstance(self.arena, Maze):
            raise UsageError(
                f"Forage needs a RandomMaze or a TextMaze; got {type(self.arena).__name__}."
            )
        if not (self.arena.most_spawns and 0 < self.arena.most_targets <= _MOST_TARGETS):
            raise UsageError(
                f"Forage needs a spawn (P) and from 1 to {_MOST_TARGETS} targets (G); this maze "
                f"has {self.arena.most_spawns} and {self.arena.most_targets}."
            )
        self._check_kinds()
        check_positive(target_radius=self.target_radius, target_height=self.target_height)
        for name in ("aliveness_reward", "least_aliveness"):
            if not _are_numbers(value := getattr(self, name), ()):
                raise UsageError(f"{name} must be a number; got {value!r}.")
        super().__post_init__()
        self.arena.attach(self._targets)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        maze_key, target_key, spawn_key, yaw_key = jax.random.split(key, 4)
        physics = self._place_targets(self.arena.initialize(physics, maze_key), target_key)
        # dm_control looks for touches before it has moved the walker from the origin, so a low
        # target in the middle of the maze is collected at once, and rewarded in the first step.
        physics = self._targets.collect(physics)
        spawns, count = self.arena.spawns(physics)
        spawn = jax.random.randint(spawn_key, (), 0, count) if self.random_spawn else 0
        yaw = jax.random.uniform(yaw_key, maxval=2 * math.pi) if self.random_yaw else 0.0
        physics = self.walker.stand(physics, spawns[spawn], yaw)
        return self.before_step(physics, key)

    def before_step(self, physics: Physics, key: jax.Array) -> Physics:
        is_due = self._targets.is_used(physics) & (physics.data.time == 0)
        return self.remember(physics, is_paid=self._targets.is_collected(physics) & ~is_due)

    def reward(self, physics: Physics) -> jax.Array:
        is_new = self._targets.is_collected(physics) & ~self.recall(physics, "is_paid")
        worth = jnp.array(self.rewards, float)[self._kinds]
        return self.aliveness_reward + jnp.where(is_new, worth, 0).sum()

    def truncated(self, physics: Physics) -> jax.Array:
        ends = self._targets.is_collected(physics).all()
        ends |= self.walker.aliveness(physics) < self.least_aliveness
        return ends | self.walker.fell(physics, self.arena) if self.ends_on_fall else ends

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
        if not (kinds and _are_numbers(self.rewards, (kinds,))):
            raise UsageError(
                f"rewards must have a number for each kind of target, such as (1.0,); got "
                f"{self.rewards!r}."
            )
        if not _are_numbers(self.colours, (kinds, 3)):
            raise UsageError(
                f"colours must have an (r, g, b) for each of the {kinds} rewards; got "
                f"{self.colours!r}."
            )
        weights = self.proportions
        if weights is not None and not (_are_numbers(weights, (kinds,)) and min(weights) > 0):
            raise UsageError(
                f"proportions must have a positive number for each of the {kinds} rewards; got "
                f"{weights!r}."
            )


def _are_numbers(values: object, shape: tuple[int, ...]) -> bool:
    try:
        return np.shape(values) == shape and bool(np.isfinite(values).all())  # type: ignore
    except (TypeError, ValueError):
        return False
