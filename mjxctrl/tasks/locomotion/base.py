"""What the tasks of one walker in one arena share."""

import dataclasses
import functools

import jax
import numpy as np
from dm_env import specs

from mjxctrl.composer.task import Task
from mjxctrl.entities.arenas.arena import Arena
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.errors import UsageError, check_positive
from mjxctrl.physics.physics import Physics


@dataclasses.dataclass(frozen=True, eq=False)
class Locomotion(Task):
    """Puts `walker` into `arena`. The timestep is in seconds."""

    walker: Walker
    arena: Arena
    _: dataclasses.KW_ONLY
    physics_timestep: float = 0.005

    # dm_control's tasks write the action through `bind`, whose next read then runs a forward.
    ends_with_forward = True

    def __post_init__(self) -> None:
        if not (isinstance(self.walker, Walker) and isinstance(self.arena, Arena)):
            raise UsageError(
                f"{type(self).__name__} takes a Walker and then an Arena; got "
                f"{type(self.walker).__name__} and {type(self.arena).__name__}."
            )
        check_positive(physics_timestep=self.physics_timestep)
        # A scene has one timestep, and a walker's own file may have set another.
        for entity in (self.arena, self.walker):
            entity.model.option.timestep = self.physics_timestep
        self.walker.enter(self.arena)

    def build(self) -> Arena:
        return self.arena

    def action_spec(self, actuators: specs.BoundedArray) -> specs.BoundedArray:
        if (order := self._action_order) is not None:
            low, high = actuators.minimum[order], actuators.maximum[order]
            actuators = actuators.replace(minimum=low, maximum=high)
        return super().action_spec(actuators)

    def act(self, physics: Physics, action: jax.Array) -> Physics:
        order = self._action_order
        return super().act(physics, action if order is None else action[np.argsort(order)])

    @functools.cached_property
    def _action_order(self) -> np.ndarray | None:
        """The actuator of each entry of the action, if the walker has an order of its own."""
        in_model = self.arena.model.find_all("actuator")
        own = [in_model.index(x) for x in self.walker.actuators if x in in_model]
        order = np.arange(len(in_model))
        order[sorted(own)] = own
        return None if own == sorted(own) else order
