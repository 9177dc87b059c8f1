"""Computes something for only those environments of a batch that need it, such as a reset."""

import enum
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.typing import ArrayLike

from mjxctrl.physics.transforms.batching import SMALLEST_TILE, per_environment, when_lowered
from mjxctrl.physics.transforms.platforms import on_cpu, usable_cores

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_ACCELERATOR_GROUP = 1024  # Fewer environments would take no less time.
_SMALLEST_GROUP, _GROUPS = 4, 16


class Parallelism(enum.Enum):
    """How a backend runs a batch, which decides what an empty place in a group costs."""

    LANES = enum.auto()  # A few environments take about as long as some dozens.
    THREADS = enum.auto()  # Each takes a thread of the device.
    HOST = enum.auto()  # Each takes a thread of the host, and a group costs a few callbacks.

    def group_size(self, count: int) -> int:
        if self is Parallelism.HOST:
            return min(max(_SMALLEST_GROUP, count // _GROUPS), Parallelism.LANES.group_size(count))
        if not on_cpu():
            return min(count, _ACCELERATOR_GROUP)
        one_a_core = max(_SMALLEST_GROUP, usable_cores())
        return min(count, SMALLEST_TILE if self is Parallelism.LANES else one_a_core)


def where_needed(
    needed: ArrayLike,
    compute: Callable[[Argument], Result],
    argument: Argument,
    otherwise: Result,
    parallelism: Parallelism = Parallelism.LANES,
) -> Result:
    """`compute(argument) if needed else otherwise`.

    Under vmap, `lax.cond` would compute for every environment. This gathers those that need it
    into groups and loops over the groups, of which there are usually none.
    """
    program = jax.make_jaxpr(lambda x: compute(x))(argument)
    function, tracers = _closed(program, jax.tree.structure(otherwise))

    def on_batch(needed: jax.Array, arguments: list[jax.Array], otherwise: Result) -> Result:
        if len(needed) == 1:  # XLA would hoist the work out of a loop whose group never changes.
            return jax.lax.cond(needed[0], lambda: jax.vmap(function)(arguments), lambda: otherwise)
        size = parallelism.group_size(len(needed))

        def compute_group(carry: tuple[jax.Array, Result]) -> tuple[jax.Array, Result]:
            waiting, results = carry
            # A group that is not full repeats its first member.
            (group,) = jnp.nonzero(waiting, size=size, fill_value=jnp.argmax(waiting))
            computed = jax.vmap(function)([x[group] for x in arguments])
            results = jax.tree.map(lambda old, new: old.at[group].set(new), results, computed)
            return waiting.at[group].set(False), results

        with jax.named_scope("where_needed"):
            return jax.lax.while_loop(lambda c: c[0].any(), compute_group, (needed, otherwise))[1]

    given = needed, [*tracers, *jax.tree.leaves(argument)], otherwise
    if program.effects:  # Such as a user's `jax.debug.print`, which JAX must see while it traces.
        return per_environment(on_batch)(*given)
    return when_lowered(on_batch, jax.eval_shape(lambda: otherwise))(*given)


def _closed(
    program: core.ClosedJaxpr, structure: jax.tree_util.PyTreeDef
) -> tuple[Callable[[list[jax.Array]], object], list[jax.Array]]:
    """The program as a function that first takes the tracers in its closure, and those."""
    traced = {i: x for i, x in enumerate(program.consts) if isinstance(x, jax.core.Tracer)}

    def function(arrays: list[jax.Array]) -> object:
        given = iter(arrays)
        consts = [next(given) if i in traced else x for i, x in enumerate(program.consts)]
        return structure.unflatten(
            core.jaxpr_as_fun(core.ClosedJaxpr(program.jaxpr, consts))(*given)
        )

    return function, list(traced.values())
