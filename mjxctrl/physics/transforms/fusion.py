"""Tells XLA where to fuse and how to loop. Nothing here changes what is computed.

A CPU does best with small loops that stop at the rows in use, all compiled into one function. An
accelerator does best with a few operations on whole arrays. The hints to XLA's CPU backend are
experimental, so they stay in this file.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from mjxctrl.physics.transforms.lowering import on_cpu

Result = TypeVar("Result")
Kernel = Callable[[Callable[[], Any]], Any]
"""`as_one_kernel` or `in_line`."""

_CPU_FUSES_THROUGH_BARRIERS = jax.__version_info__ < (0, 12)
_LIBRARY_CALLS = ("dot_general", "scatter", "sort")  # With reductions of reals.
_barrier_call = jax.jit(jax.lax.optimization_barrier)


def materialize(values: Result) -> Result:
    """Stops XLA from recomputing these values inside each of their consumers."""

    def store(x: Any) -> Any:
        if not _is_traced(x):
            return x
        if _CPU_FUSES_THROUGH_BARRIERS and on_cpu():
            return set_xla_metadata(_barrier_call(x), inlineable="false")
        return jax.lax.optimization_barrier(x)

    return jax.tree.map(store, values)


def join(arrays: Sequence[Any], axis: int = 0) -> jax.Array:
    """`jnp.stack` as block copies. Fused with its operands, a CPU would copy number by number."""
    shape = arrays[0].shape
    joined = materialize(jnp.concatenate(materialize(arrays), axis))
    return joined.reshape(*shape[:axis], len(arrays), *shape[axis:])


def as_one_kernel(compute: Callable[[], Result]) -> Result:
    """`compute()`, which on a CPU becomes one native function unless it calls a library."""
    if not on_cpu():
        return compute()
    leaves: list[Any] = []
    structures = []

    def traced_leaves() -> list[jax.Array]:
        leaves[:], structure = jax.tree.flatten(compute())
        structures.append(structure)
        return [x for x in leaves if isinstance(x, jax.Array)]

    program = jax.make_jaxpr(traced_leaves)()
    if any(map(_calls_library, _equations(program.jaxpr))):
        results = iter(core.jaxpr_as_fun(program)())
    else:
        results = iter(_call_as_kernel(program))
    return jax.tree.unflatten(
        structures[0], (next(results) if isinstance(x, jax.Array) else x for x in leaves)
    )


def in_line(compute: Callable[[], Result]) -> Result:
    """`compute()`, as part of whatever is around it."""
    return compute()


def _call_as_kernel(program: core.ClosedJaxpr) -> list[jax.Array]:
    # XLA aborts the process if such a function has an argument that it turns out not to read. So
    # each is read into one more result, on which all the others seem to depend.
    given = {
        i: x for i, x in enumerate(program.consts) if isinstance(x, jax.core.Tracer) and x.size
    }

    @jax.jit
    def kernel(given: dict[int, jax.Array]) -> tuple[list[jax.Array], jax.Array]:
        inputs = [
            given.get(i, x) if x.size else jnp.zeros_like(x) for i, x in enumerate(program.consts)
        ]
        read = sum((x[(0,) * x.ndim].astype(float) for x in given.values()), jnp.zeros(()))
        return core.jaxpr_as_fun(core.ClosedJaxpr(program.jaxpr, inputs))(), read

    results, read = set_xla_metadata(kernel(given), xla_cpu_small_call="true", inlineable="false")
    return [jax.lax.optimization_barrier((x, read))[0] for x in results]


def _equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from _equations(inner)


def _calls_library(equation: core.JaxprEqn) -> bool:
    name = equation.primitive.name
    return name.startswith(_LIBRARY_CALLS) or (
        name.startswith("reduce") and equation.invars[0].aval.dtype.kind == "f"  # type: ignore[attr-defined]
    )


def reduce_rows(add: Callable[..., Result], start: Result, used: Any, *tables: Any) -> Result:
    """`add(start, *tables)`, where rows past the `used` ones add nothing. None uses them all.

    A CPU gives `add` one row at a time. A table of one row stands for as many as the others have.
    """
    if used is None or not on_cpu():
        return add(start, *tables)
    return jax.lax.fori_loop(0, used, lambda i, so_far: add(so_far, *_row(tables, i)), start)


def map_rows(compute: Callable[..., Result], used: Any, *tables: Any) -> Result:
    """`compute(*tables)`, row by row as in `reduce_rows`. The unused rows may come out as zeros."""
    if used is None or not on_cpu():
        return compute(*tables)
    count = max(len(x) for x in jax.tree.leaves(tables))
    compute = jax.jit(compute)  # Traces it once.

    def fill(i: jax.Array, results: Result) -> Result:
        fresh = materialize(compute(*_row(tables, i)))
        return jax.tree.map(lambda x, row: put_rows(x, i, row), results, fresh)

    shapes = compute.eval_shape(*_row(tables, 0))
    blank = jax.tree.map(lambda x: jnp.zeros((count, *x.shape[1:]), x.dtype), shapes)
    return jax.lax.fori_loop(0, used, fill, blank)


def update_rows(compute: Callable[..., Any], start: Any, end: Any, table: Any, *more: Any) -> Any:
    """`compute(table, *more)`, which must change only the rows from `start` up to `end`."""
    if not on_cpu():
        return compute(table, *more)

    def update(i: jax.Array, table: Any) -> jax.Array:
        return put_rows(table, i, materialize(compute(*_row((table, *more), i))))

    return jax.lax.fori_loop(start, end, update, table)


def take_rows(table: Any, start: Any, count: int = 1, axis: int = 0) -> jax.Array:
    return jax.lax.dynamic_slice_in_dim(table, start, count, axis, allow_negative_indices=False)


def put_rows(table: Any, start: Any, rows: Any, axis: int = 0) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(
        table, rows, start, axis, allow_negative_indices=False
    )


def _row(tables: Any, i: Any) -> Any:
    return jax.tree.map(lambda x: x if len(x) == 1 else take_rows(x, i), tables)


def _is_traced(x: Any) -> bool:
    return isinstance(x, jax.Array) and x.size > 0
