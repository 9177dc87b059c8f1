"""The 25 registered manipulation tasks, under dm_control's names and in its order."""

from collections.abc import Callable
from functools import partial

from mjxctrl.composer.task import Task
from mjxctrl.entities.props.brick import Brick
from mjxctrl.entities.props.pedestal import Cradle
from mjxctrl.entities.props.prop import Box
from mjxctrl.tasks.domain import Domain, Entry
from mjxctrl.tasks.manipulation.lift import Lift
from mjxctrl.tasks.manipulation.place import Place
from mjxctrl.tasks.manipulation.reach import ReachBrick, ReachSite
from mjxctrl.tasks.manipulation.stacking import Reassemble, Stack

# Each with its contact slots.
_KINDS: dict[str, tuple[Callable[..., Task], int]] = {
    "stack_2_bricks": (partial(Stack, 2, 2), 96),
    "stack_2_bricks_moveable_base": (partial(Stack, 2, 2, fixed=False), 96),
    "stack_3_bricks": (partial(Stack, 3, 3), 144),
    "stack_3_bricks_random_order": (partial(Stack, 3, 3, shuffled=True), 144),
    "stack_2_of_3_bricks_random_order": (partial(Stack, 3, 2, shuffled=True), 144),
    "reassemble_3_bricks_fixed_order": (partial(Reassemble, 3), 144),
    "reassemble_5_bricks_random_order": (partial(Reassemble, 5, shuffled=True), 240),
    "lift_brick": (lambda **senses: Lift(Brick(), 0, **senses), 48),
    "lift_large_box": (lambda **senses: Lift(Box(), 0.09, **senses), 48),
    "place_brick": (lambda **senses: Place(Brick(), **senses), 96),
    "place_cradle": (lambda **senses: Place(Cradle(), **senses), 48),
    "reach_duplo": (ReachBrick, 48),
    "reach_site": (ReachSite, 32),
}


def _entry(kind: str, sense: str) -> Entry:
    task, slots = _KINDS[kind]

    def make(camera: bool = sense == "vision") -> Task:
        return task(features=sense == "features", camera=camera)

    return Entry(make, contact_slots=slots, tags=(sense,))


_TASKS = {f"{kind}_{x}": _entry(kind, x) for kind in _KINDS for x in ("features", "vision")}
del _TASKS["stack_3_bricks_random_order_vision"]  # dm_control has none.
DOMAIN = Domain(_TASKS, time_limit=10, control_timestep=0.04, tags=("manipulation",))
