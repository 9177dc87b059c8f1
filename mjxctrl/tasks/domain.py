"""A family of tasks that share a model and a clock."""

import dataclasses
from collections.abc import Collection, Mapping

from mjxctrl.composer.task import Task


@dataclasses.dataclass(frozen=True)
class Domain:
    """What `load` needs beyond a task itself.

    Attributes:
      tasks: By name, in dm_control's order.
      time_limit: Seconds an episode.
      control_timestep: Seconds a step; None is the model's timestep.
      extra: The tasks that are not part of the benchmarking set.
      contact_slots: Room for contacts on the `mjx` backend; None is its default.
    """

    tasks: Mapping[str, Task]
    time_limit: float
    control_timestep: float | None = None
    extra: Collection[str] = ()
    contact_slots: int | None = None
