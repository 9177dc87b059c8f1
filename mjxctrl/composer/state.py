"""`State`, what the package may ask of it, and the random streams that its seed gives."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.physics import Physics, memory_of, stored_physics

VARY = "vary"  # In the physics' memory.
# Random streams of a seed. 0 and 1 are the task's start and the next seed.
ENTITIES, VARIATIONS, EPISODE = 2, 3, 4


class EpisodeSeed(NamedTuple):
    """What an episode is drawn from."""

    seed: Array
    episode: ArrayLike = 0  # How many came before it.
    edits: Fields | None = None  # The user's own, to the model.
    memory: Mapping[str, Array] | None = None  # Of the variations in `vary`.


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
    _seed: Array  # Key data, from which the next episode is drawn.
    _memories: tuple[chex.ArrayTree, ...] = ()  # One for each wrapper, innermost first.
    # Those wrappers, each like "FrameStack({}, 3)".
    _wrappers: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})

    @property
    def status(self) -> jax.Array:
        """`Status` flags raised in this episode; 0 when all is well."""
        return self.physics.status

    def continued(self) -> State:
        """The same state, whose next step goes on even if the episode has ended: for planners."""
        return self.replace(_ended=jnp.zeros_like(self._ended))

    def replace(self, **changes: object) -> State:
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]


def has_ended(state: State) -> jax.Array:
    """Whether the next step starts an episode."""
    return state._ended


def with_ended(state: State, ended: ArrayLike, seed: Array | None = None) -> State:
    return state.replace(_ended=jnp.asarray(ended), _seed=state._seed if seed is None else seed)


def next_episode(state: State) -> EpisodeSeed:
    counted = memory_of(state.physics).get(VARY, {"episodes": jnp.zeros_like(state.steps)})
    memory = {name: x for name, x in counted.items() if name != "episodes"}
    return EpisodeSeed(state._seed, counted["episodes"], memory=memory or None)


def wrappers_of(state: State) -> tuple[str, ...]:
    return state._wrappers


def push_memory(state: State, wrapper: str, memory: chex.ArrayTree) -> State:
    return state.replace(
        _memories=(*state._memories, memory), _wrappers=(*state._wrappers, wrapper)
    )


def pop_memory(state: State) -> tuple[chex.ArrayTree, State]:
    inner = state.replace(_memories=state._memories[:-1], _wrappers=state._wrappers[:-1])
    return state._memories[-1], inner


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


def as_key(seed: Array) -> jax.Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")  # type: ignore[arg-type]


def stream(seed: Array, purpose: int) -> jax.Array:
    return jax.random.fold_in(as_key(seed), purpose)
