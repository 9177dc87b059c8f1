"""What tasks and entities share: the moments at which they are called, and their memory."""

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.arguments import KeepsArguments
from mjxctrl.errors import UsageError, unknown
from mjxctrl.physics.physics import Physics, memory_of, with_memory
from mjxctrl.physics.views.named import Values

STEP_HOOKS = ("before_step", "before_substep", "after_substep", "after_step")


class Hooks(KeepsArguments):
    """Each hook is a pure function of one environment, with a fresh key, and returns the physics.

    The task's is called first, and then the entities', depth first in the order of attachment.
    """

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        """Draws an episode's start, given the model at rest. It may write model fields too."""
        return physics

    def before_step(self, physics: Physics, key: jax.Array) -> Physics:
        """Once a control step, after the action has been applied."""
        return physics

    def before_substep(self, physics: Physics, key: jax.Array) -> Physics:
        return physics

    def after_substep(self, physics: Physics, key: jax.Array) -> Physics:
        return physics

    def after_step(self, physics: Physics, key: jax.Array) -> Physics:
        """Once a control step, before it is observed and rewarded."""
        return physics

    def remember(self, physics: Physics, **values: Values) -> Physics:
        """Keeps arrays for the rest of the episode. `initialize` gives each its shape and type."""
        own = dict(memory_of(physics).get(self._memory_key, {}))
        for name, value in values.items():
            value = jnp.asarray(value)
            own[name] = _like(name, value, own.get(name, value))
        return with_memory(physics, memory_of(physics) | {self._memory_key: own})

    def recall(self, physics: Physics, name: str) -> jax.Array:
        """What was last remembered under `name`."""
        own = memory_of(physics).get(self._memory_key, {})
        if name not in own:
            raise UsageError(
                f"{unknown('remembered value', name, own)} {type(self).__name__} must remember "
                f"it in initialize()."
            )
        return own[name]

    @property
    def _memory_key(self) -> str:
        """Checkpoints store what is remembered under this, and under the value's name."""
        return "task"


def _like(name: str, value: jax.Array, first: jax.Array) -> jax.Array:
    loses_nothing = np.can_cast(value.dtype, first.dtype, "same_kind")
    if not loses_nothing or value.shape not in ((), first.shape):
        raise UsageError(
            f"{name!r} was first remembered as {first.dtype} of shape {first.shape}, and cannot "
            f"take {value.dtype} of shape {value.shape}. Change its value in initialize()."
        )
    return jnp.broadcast_to(jnp.asarray(value, first.dtype), first.shape)
