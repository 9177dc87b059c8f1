"""`env.task` of a dm_env environment: our task, with the members that dm_control's tasks have."""

import functools
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.adapters.seeds import EpisodeSeeds
from mjxctrl.adapters.stateful import Stateful
from mjxctrl.errors import UsageError, check_switches

_SETTABLE = ("random", "visualize_reward", "get_reward")


class DmTask:
    """Is mixed into the task's own class, so that it is still a `Task`, and equal to the original.

    Attributes:
      visualize_reward: Whether the colours follow the reward.
    """

    visualize_reward: bool
    _stateful: Stateful
    _seeds: EpisodeSeeds

    @property
    def random(self) -> np.random.RandomState:
        """Decides the next episode. Seed it, restore its state, or put another in its place."""
        return self._seeds.random

    @random.setter
    def random(self, random: np.random.RandomState) -> None:
        if not isinstance(random, np.random.RandomState):
            raise UsageError(f"task.random must be a numpy.random.RandomState; got {random!r}.")
        self._seeds.random = random

    _random = random  # Wrappers for Gym reseed an environment through this name.

    def get_observation(self, physics: MutablePhysics) -> OrderedDict[str, np.ndarray]:
        """Of the environment's physics or of a copy, as it stands. It is never flattened."""
        return OrderedDict(
            (name, np.asarray(x, float if x.dtype.kind == "f" else None))
            for name, x in self._stateful.observe(physics).items()
        )

    def get_reward(self, physics: MutablePhysics) -> np.ndarray:
        """Likewise. If you replace this function, the environment's steps take yours."""
        return self._stateful.reward(physics).astype(float)[()]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._stateful.env.task)

    def __getattr__(self, name: str) -> object:
        if name == "_stateful":
            raise AttributeError(name)
        return getattr(self._stateful.env.task, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "visualize_reward":
            check_switches(visualize_reward=value)
        if name not in (*_SETTABLE, "_random"):
            if not hasattr(self._stateful.env.task, name):
                raise UsageError(
                    f"A write to task.{name} would have no effect. Only {', '.join(_SETTABLE)} can "
                    f"be set. For another task, pass task_kwargs or subclass it."
                )
            setattr(self._stateful.env.task, name, value)  # A frozen task refuses this.
        object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...], object]:
        settings = {x: vars(self)[x] for x in _SETTABLE if x in vars(self)}
        return dm_task, (self._stateful, self._seeds), settings


def dm_task(stateful: Stateful, seeds: EpisodeSeeds) -> DmTask:
    task = stateful.env.task
    face: DmTask = object.__new__(_mixed_into(task.__class__))  # type: ignore[arg-type]
    vars(face).update(vars(task), _stateful=stateful, _seeds=seeds, visualize_reward=False)
    return face


@functools.cache
def _mixed_into(kind: type) -> type:
    return type(kind.__name__, (DmTask, kind), {"__module__": kind.__module__})
