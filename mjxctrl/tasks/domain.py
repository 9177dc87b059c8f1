"""How a family of built-in tasks is registered: its module has a `DOMAIN`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from mjxctrl.composer.task import Task

Maker = Callable[..., Task]
"""Gives a task, from the task's own keyword arguments."""


class Entry(NamedTuple):
    """One task under its id. What it leaves as None is its domain's."""

    make: Maker
    time_limit: float | None = None
    control_timestep: float | None = None
    contact_slots: int | Callable[[Task], int] | None = None
    tags: tuple[str, ...] = ()
    original: object = None  # What a user registered.

    @property
    def arguments(self) -> list[str]:
        return list(inspect.signature(self.make).parameters)


@dataclasses.dataclass(frozen=True)
class Domain:
    """Tasks whose ids share a prefix, and the settings that they share.

    Attributes:
      tasks: By name, in dm_control's order. Each is a dataclass whose fields are its arguments, a
        function that makes it, or an `Entry` with settings of its own.
      time_limit: Seconds an episode.
      control_timestep: Seconds a step; None is the model's timestep.
      contact_slots: Room for contacts on the `mjx` backend, or a function of the task that gives
        it; None is the backend's default.
      extra: The suite's tasks that are not part of the benchmarking set.
      tags: Of a family outside the suite.
    """

    tasks: Mapping[str, Task | Maker | Entry]
    time_limit: float
    control_timestep: float | None = None
    contact_slots: int | Callable[[Task], int] | None = None
    extra: Collection[str] = ()
    tags: tuple[str, ...] = ()

    def entry(self, name: str) -> Entry:
        """With the domain's settings filled in, and its tags before the entry's own."""
        own = self.tasks[name]
        own = own if isinstance(own, Entry) else Entry(maker(own))
        tags = self.tags or ("suite", "extra" if name in self.extra else "benchmarking")
        return Entry(
            own.make,
            own.time_limit or self.time_limit,
            own.control_timestep or self.control_timestep,
            own.contact_slots or self.contact_slots,
            tags + own.tags,
        )


def maker(task: Task | Maker) -> Maker:
    """A dataclass's class, with its settings as the defaults. Another task has no arguments."""
    if not isinstance(task, Task):
        return task
    if not dataclasses.is_dataclass(task) or _has_own_init(type(task)):
        return lambda: task
    fields = (x.name for x in dataclasses.fields(task) if x.init)  # type: ignore[arg-type]
    return functools.partial(type(task), **{name: getattr(task, name) for name in fields})


def _has_own_init(kind: type) -> bool:
    """Whether a subclass of a dataclass is made from other arguments than the fields."""
    owner = next(x for x in kind.__mro__ if "__init__" in vars(x))
    return "__dataclass_fields__" not in vars(owner)
