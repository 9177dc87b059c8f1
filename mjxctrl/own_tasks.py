"""`mjxctrl.register`: an id for a task of one's own."""

import math
import re
from collections.abc import Callable

from mjxctrl import gymnasium_ids, registry
from mjxctrl.composer.task import Task
from mjxctrl.errors import UsageError
from mjxctrl.tasks.domain import Entry, maker


def register(
    name: str,
    task: Task | Callable[..., Task],
    *,
    control_timestep: float | None = None,
    time_limit: float = math.inf,
    contact_slots: int | None = None,
) -> None:
    """Makes `name` an id like any other, for `load`, `suite.load` and Gymnasium.

    The options are `Env`'s. Registering a name again replaces the task.

    Args:
      name: Such as "mine/reach", which Gymnasium knows as "mjxctrl/mine-reach-v0".
      task: A task, or a function that makes one. `load` passes its further arguments to the
        function, or to the task's class if that is a dataclass.
    """
    if not (isinstance(name, str) and re.fullmatch(r"\w+/\w+", name, re.ASCII)):
        raise UsageError(
            f'An id is two words of letters, digits and underscores, like "mine/reach"; '
            f"got {name!r}."
        )
    if not (isinstance(task, Task) or callable(task)):
        raise UsageError(
            f"Register a Task, or a function that makes one; got {type(task).__name__}."
        )
    registry.add(
        name, Entry(maker(task), time_limit, control_timestep, contact_slots, original=task)
    )
    gymnasium_ids.register(name)
