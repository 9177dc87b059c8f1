"""What the tasks in a maze share, and the one with a single goal."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.entities.arenas.mazes import Maze
from mjxctrl.entities.props.targets import GREEN, Collectibles
from mjxctrl.errors import UsageError, check_count, check_positive
from mjxctrl.physics.physics import Physics, backend_of
from mjxctrl.physics.transforms.subsets import where_needed
from mjxctrl.tasks.locomotion.base import Locomotion

_MOST_TARGETS = 256
_MOST_REPEATS = 10**6


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class InMaze(Locomotion):
    """A walker that starts at one of a maze's spawns, and may fall."""

    arena: Maze = dataclasses.field(kw_only=False)
    target_radius: float = 0.6
    target_height: float = 1.0
    aliveness_reward: float = 0.0
    least_aliveness: float = -0.5
    ends_on_fall: bool = True
    random_spawn: bool = True
    random_yaw: bool = True

    ends_with_forward = False

    def __post_init__(self) -> None:
        task = type(self).__name__
        if not isinstance(self.arena, Maze):
            raise UsageError(
                f"{task} needs a RandomMaze or a TextMaze, or a PaddedRoom; got "
                f"{type(self.arena).__name__}."
            )
        if not (self.arena.most_spawns and 0 < self.arena.most_targets <= _MOST_TARGETS):
            raise UsageError(
                f"{task} needs a spawn (P) and from 1 to {_MOST_TARGETS} targets (G); this maze "
                f"has {self.arena.most_spawns} and {self.arena.most_targets}."
            )
        check_positive(target_radius=self.target_radius, target_height=self.target_height)
        for name in ("aliveness_reward", "least_aliveness"):
            check_number(name, getattr(self, name))
        super().__post_init__()

    def _spawn(self, physics: Physics, spawn_key: jax.Array, yaw_key: jax.Array) -> Physics:
        spawns, count = self.arena.spawns(physics)
        spawn = jax.random.randint(spawn_key, (), 0, count) if self.random_spawn else 0
        yaw = jax.random.uniform(yaw_key, maxval=2 * math.pi) if self.random_yaw else 0.0
        return self.walker.stand(physics, spawns[spawn], yaw)

    def _has_fallen(self, physics: Physics) -> jax.Array:
        is_down = self.walker.aliveness(physics) < self.least_aliveness
        return is_down | self.walker.fell(physics, self.arena) if self.ends_on_fall else is_down


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SingleGoal(InMaze):
    """One target, at one of the maze's places for them. After a touch the walker spawns again.

    The episode ends with the last touch or a fall: as in dm_control, with discount 1. The
    attributes that are not listed here are as in `Forage`.

    Attributes:
      target_reward: For each touch.
      max_repeats: How many times the walker is sent back, to find the same target again.
    """

    target_reward: float = 1.0
    max_repeats: int = 0

    def __post_init__(self) -> None:
        check_number("target_reward", self.target_reward)
        check_count("max_repeats", self.max_repeats, 0, _MOST_REPEATS)
        super().__post_init__()
        self.arena.attach(self._target)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        maze_key, target_key, spawn_key, yaw_key = jax.random.split(key, 4)
        physics = self.arena.initialize(physics, maze_key)
        cells, count = self.arena.targets(physics)
        cell = cells[jax.random.randint(target_key, (1,), 0, count)]
        physics = self._show_target(physics, cell.at[:, 2].set(self.target_height))
        physics = self._target.collect(physics)  # From the origin, as `Forage` explains.
        physics = self._spawn(physics, spawn_key, yaw_key)
        return self.remember(physics, touches=0, is_touched=False, has_fallen=False)

    def after_step(self, physics: Physics, key: jax.Array) -> Physics:
        (is_touched,) = self._target.is_collected(physics)
        touches, has_fallen = (
            self.recall(physics, "touches") + is_touched,
            self._has_fallen(physics),
        )
        physics = self.remember(
            physics, touches=touches, is_touched=is_touched, has_fallen=has_fallen
        )
        if not self.max_repeats:
            return physics

        def repeat(given: tuple[Physics, jax.Array]) -> Physics:
            physics = self._spawn(given[0], *jax.random.split(given[1]))
            return self._show_target(physics, self._target.positions(physics)).forward()

        return where_needed(
            is_touched & (touches <= self.max_repeats),
            repeat,
            jax.lax.stop_gradient((physics, key)),
            physics,
            backend_of(physics).parallelism,
        )

    def reward(self, physics: Physics) -> jax.Array:
        return self.aliveness_reward + self.target_reward * self.recall(physics, "is_touched")

    def truncated(self, physics: Physics) -> jax.Array:
        is_done = self.recall(physics, "touches") > self.max_repeats
        return is_done | self.recall(physics, "has_fallen")

    def metrics(self, physics: Physics) -> dict[str, jax.Array]:
        return {"touches": self.recall(physics, "touches")}

    def _show_target(self, physics: Physics, positions: jax.Array) -> Physics:
        return self._target.place(physics, positions, jnp.array([GREEN]), np.ones(1, bool))

    @functools.cached_property
    def _target(self) -> Collectibles:
        return Collectibles(1, self.target_radius, self.walker.geoms)


def are_numbers(values: object, shape: tuple[int, ...]) -> bool:
    try:
        return np.shape(values) == shape and bool(np.isfinite(values).all())  # type: ignore
    except (TypeError, ValueError):
        return False


def check_number(name: str, value: object) -> None:
    if not are_numbers(value, ()):
        raise UsageError(f"{name} must be a number; got {value!r}.")
