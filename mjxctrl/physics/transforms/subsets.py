"""Computes something for only those environments of a batch that need it, such as a reset."""

import enum
import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from mjxctrl.physics.transforms import closures, tables
from mjxctrl.physics.transforms.batching import SMALLEST_TILE, per_environment
from mjxctrl.physics.transforms.jacobians import Arrays
from mjxctrl.physics.transforms.lowering import Deferred
from mjxctrl.physics.transforms.meshes import Flat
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
    into groups and loops over the groups, of which there are usually none. Only a derivative
    through `compute` is taken for them all.
    """
    program = jax.make_jaxpr(lambda x: compute(x))(argument)
    function, (defaults, structure) = closures.opened(program), jax.tree.flatten(otherwise)
    on_batch = functools.partial(_in_groups, function, parallelism)
    # JAX must see effects, such as a user's `jax.debug.print`, while it traces. A table that it met
    # only while lowering would be compiled in.
    if program.effects or tables.reads_a_table(program.jaxpr):
        batched = per_environment(on_batch)
    else:
        batched = Deferred(on_batch, jax.eval_shape(lambda: defaults))
    call = jax.custom_jvp(lambda *args: batched(*args))
    call.defjvp(lambda x, y: (call(*x), _tangents(function, *x, *y[1:])), symbolic_zeros=True)
    arguments = [*closures.tracers_of(program), *jax.tree.leaves(argument)]
    return jax.tree.unflatten(structure, call(needed, arguments, defaults))


def _in_groups(
    function: Flat, parallelism: Parallelism, needed: jax.Array, arguments: Arrays, defaults: Arrays
) -> Arrays:
    if len(needed) == 1:  # XLA would hoist the work out of a loop whose group never changes.
        return jax.lax.cond(needed[0], lambda: jax.vmap(function)(*arguments), lambda: defaults)
    size = parallelism.group_size(len(needed))

    def compute_group(carry: tuple[jax.Array, Arrays]) -> tuple[jax.Array, Arrays]:
        waiting, results = carry
        # A group that is not full repeats its first member.
        (group,) = jnp.nonzero(waiting, size=size, fill_value=jnp.argmax(waiting))
        computed = jax.vmap(function)(*(x[group] for x in arguments))
        results = [old.at[group].set(new) for old, new in zip(results, computed, strict=True)]
        return waiting.at[group].set(False), results

    with jax.named_scope("where_needed"):
        return jax.lax.while_loop(lambda c: c[0].any(), compute_group, (needed, defaults))[1]


def _tangents(
    function: Flat,
    needed: jax.Array,
    arguments: Arrays,
    defaults: Arrays,
    of_arguments: Arrays,
    of_defaults: Arrays,
) -> Arrays:
    live = {i: x for i, x in enumerate(of_arguments) if _is_live(x)}
    if not live:
        return [jnp.where(needed, 0, x) if _is_live(x) else x for x in of_defaults]

    def restricted(chosen: dict[int, jax.Array]) -> Arrays:
        return function(*(dict(enumerate(arguments)) | chosen).values())

    def either(new: jax.Array, old: jax.Array) -> jax.Array:
        if not jnp.issubdtype(new.dtype, jnp.floating):
            return old
        return jnp.where(needed, new, old if _is_live(old) else 0)

    computed = jax.jvp(restricted, ({i: arguments[i] for i in live},), (live,))[1]
    return list(map(either, computed, of_defaults))


def _is_live(tangent: jax.Array) -> bool:
    return not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
