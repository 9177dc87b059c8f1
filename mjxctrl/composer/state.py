"""`State`, and the random streams that its seed gives."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.physics.fields import Fields
from mjxctrl.physics.physics import Physics, stored_physics

VARY = "vary"  # In the physics' memory.
# Random streams of a seed. 0 and 1 are the task's start and the next seed.
ENTITIES, VARIATIONS, EPISODE = 2, 3, 4


class Origin(NamedTuple):
    """What an episode is drawn from."""

    seed: Any
    episode: Any = 0  # How many came before it.
    edits: Fields | None = None  # The user's own, to the model.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """Everything that an environment carries from one step to the next.

    Attributes:
      physics: The simulation.
      metrics: The task's own diagnostics.
      steps: Control steps since the episode started.
    """

    physics: Physics
    metrics: OrderedDict[str, jax.Array]
    steps: jax.Array
    _ended: jax.Array
    _seed: jax.Array  # Key data, from which the next episode is drawn.
    _memories: tuple[Any, ...] = ()  # One for each wrapper, innermost first.
    # Those wrappers, each like "FrameStack({}, 3)".
    _wrappers: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})

    @property
    def status(self) -> jax.Array:
        """`Status` flags raised in this episode; 0 when all is well."""
        return self.physics.status

    @property
    def _next_origin(self) -> Origin:
        counted = self.physics._memory.get(VARY, {"episodes": jnp.zeros_like(self.steps)})
        return Origin(self._seed, counted["episodes"])

    def replace(self, **changes: Any) -> State:
        return dataclasses.replace(self, **changes)


def stored_parts(state: State) -> dict[str, object]:
    """Its arrays, under the names that checkpoints give them."""
    return stored_physics(state.physics) | {
        "steps": state.steps,
        "ended": state._ended,
        "seed": state._seed,
        "metrics": state.metrics,
        "wrappers": state._memories,
    }


def new_seed(key: jax.Array) -> jax.Array:
    """Plain integers rather than a typed key, so that a state is made of ordinary arrays."""
    return jax.random.bits(key, (2,), jnp.uint32)


def as_key(seed: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def stream(seed: jax.Array, purpose: int) -> jax.Array:
    return jax.random.fold_in(as_key(seed), purpose)
