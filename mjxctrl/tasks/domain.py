"""What `load` needs to know of a built-in task."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from mjxctrl.composer.task import Task


@dataclasses.dataclass(frozen=True)
class Entry:
    """One task under its id.

    Attributes:
      make: Gives the task, from its own keyword arguments.
      time_limit: Seconds an episode.
      control_timestep: Seconds a step; None is the model's timestep.
      contact_slots: Room for contacts on the `mjx` backend, or a function of the task that gives
        it; None is the backend's default.
      tags: Those beside its family's.
    """

    make: Callable[..., Task]
    time_limit: float
    control_timestep: float | None = None
    contact_slots: int | Callable[[Any], int] | None = None
    tags: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[str]:
        return list(inspect.signature(self.make).parameters)


@dataclasses.dataclass(frozen=True)
class Domain:
    """Tasks of the Control Suite that share a model and a clock.

    Attributes:
      tasks: Dataclasses by name, in dm_control's order.
      extra: The tasks that are not part of the benchmarking set.
    """

    tasks: Mapping[str, Any]
    time_limit: float
    control_timestep: float | None = None
    extra: Collection[str] = ()
    contact_slots: int | None = None

    @property
    def entries(self) -> dict[str, Entry]:
        return {
            name: Entry(
                _maker(task),
                self.time_limit,
                self.control_timestep,
                self.contact_slots,
                tags=("extra" if name in self.extra else "benchmarking",),
            )
            for name, task in self.tasks.items()
        }


def _maker(task: Any) -> Callable[..., Task]:
    """Its class, with its settings as the defaults."""
    settings = {field.name: getattr(task, field.name) for field in dataclasses.fields(task)}
    return functools.partial(task.__class__, **settings)
