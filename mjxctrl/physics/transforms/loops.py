"""Loops over the rows of tables. A CPU takes a row at a time, and an accelerator all at once."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms import closures
from mjxctrl.physics.transforms.derivatives import is_differentiating, is_reversing, solve_linear
from mjxctrl.physics.transforms.fusion import join, materialize
from mjxctrl.physics.transforms.jacobians import Arrays
from mjxctrl.physics.transforms.meshes import Flat
from mjxctrl.physics.transforms.platforms import is_sequential, platform

Result = TypeVar("Result")
Tables = TypeVar("Tables", bound=Sequence[object])
Index = Array | int


def reduce_rows(
    add: Callable[..., Result], start: Result, used: Index | None, *tables: object
) -> Result:
    """`add(start, *tables)`, where rows past the `used` ones add nothing. None uses them all.

    A table of one row stands for as many as the others have.
    """

    def add_row(i: jax.Array, so_far: Result) -> Result:
        return add(so_far, *_row(tables, i))

    is_whole = used is None or not is_sequential() or is_reversing()
    return materialize(
        add(start, *tables) if is_whole else jax.lax.fori_loop(0, used, add_row, start)
    )


def map_rows(
    compute: Callable[..., Result], used: Index | None, *tables: object, unread: int = 0
) -> Result:
    """`compute(*tables)`, row by row as in `reduce_rows`. The unused rows may come out as zeros.

    Those of the first `unread` results may be anything, so only such loops must read them.
    """
    if used is None or not is_sequential():
        return materialize(compute(*tables))
    if not is_reversing():
        return _map(jax.jit(compute), used, tables, unread)  # Traces it once.
    program, shapes = jax.make_jaxpr(compute, return_shape=True)(*_row(tables, 0))
    arrays = closures.tracers_of(program), list(map(jnp.asarray, jax.tree.leaves(tables)))
    results = _map_reversibly(closures.opened(program), used, *arrays)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _map(
    compute: Callable[..., Result], used: Index, tables: Sequence[object], unread: int = 0
) -> Result:
    count = max(len(x) for x in jax.tree.leaves(tables))

    def fill(i: jax.Array, results: Result) -> Result:
        return jax.tree.map(lambda x, row: put_rows(x, i, row), results, compute(*_row(tables, i)))

    shapes, structure = jax.tree.flatten(jax.eval_shape(compute, *_row(tables, 0)))
    unread *= platform() == "kernel" and not is_differentiating()
    blank = (
        (jax.lax.empty if i < unread else jnp.zeros)((count, *x.shape[1:]), x.dtype)
        for i, x in enumerate(shapes)
    )
    return jax.lax.fori_loop(0, used, fill, jax.tree.unflatten(structure, blank))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _map_reversibly(function: Flat, used: Index, shared: Arrays, tables: Arrays) -> Arrays:
    return _map(functools.partial(function, *shared), used, tables)


def _map_back(
    function: Flat, given: tuple[Index, Arrays, Arrays], cotangents: Arrays
) -> tuple[None, list[jax.Array | None], list[jax.Array | None]]:
    used, shared, tables = given
    arrays = [*shared, *tables]
    reals = [k for k, x in enumerate(arrays) if jnp.issubdtype(x.dtype, jnp.floating)]

    def pull(i: jax.Array, sums: dict[int, jax.Array]) -> dict[int, jax.Array]:
        own = dict(enumerate([*shared, *_row(tables, i)]))
        _, back = jax.vjp(lambda x: function(*(own | x).values()), {k: own[k] for k in reals})
        (found,) = back(_row(cotangents, i))
        return {
            k: x + found[k] if x.shape == found[k].shape else put_rows(x, i, found[k])
            for k, x in sums.items()
        }

    sums = jax.lax.fori_loop(0, used, pull, {k: jnp.zeros_like(arrays[k]) for k in reals})
    results = [sums.get(k) for k in range(len(arrays))]
    return None, results[: len(shared)], results[len(shared) :]


_map_reversibly.defvjp(lambda function, *x: (_map_reversibly(function, *x), x), _map_back)


def update_rows(
    compute: Callable[..., Array], start: Index, end: Index, table: Array, *more: Array
) -> Array:
    """`compute(table, *more)`, which must change only the rows from `start` up to `end`."""
    if not is_sequential():
        return compute(table, *more)

    def update(i: jax.Array, table: Array) -> Array:
        return put_rows(table, i, compute(*_row((table, *more), i)))

    return jax.lax.fori_loop(start, end, update, table)


def accumulate_rows(
    tables: Sequence[Array], sources: np.ndarray, targets: np.ndarray, product: np.ndarray
) -> Sequence[Array]:
    """Adds each source row to its target in turn, which must equal `product @ table`."""
    if not is_sequential():
        stacked = jnp.stack(jnp.broadcast_arrays(*tables), 1)
        return jnp.unstack(jnp.tensordot(product.astype(float), stacked, 1), axis=1)

    def add_all(sources: np.ndarray, targets: np.ndarray, joined: Array) -> jax.Array:
        moves = np.array([sources, targets], np.int32).T

        def add(i: jax.Array, joined: Array) -> Array:
            source, target = take_rows(moves, i)[0]
            row = take_rows(joined, source, axis=1) + take_rows(joined, target, axis=1)
            return put_rows(joined, target, row, axis=1)

        return jax.lax.fori_loop(0, len(moves), add, joined)

    def differences(sums: Array) -> jax.Array:
        return jnp.asarray(sums).at[:, targets].subtract(sums[:, sources])

    onward = functools.partial(add_all, sources, targets)
    back = functools.partial(add_all, targets[::-1], sources[::-1])
    return list(solve_linear(differences, join(tables), onward, back))


def for_rows(
    body: Callable[[Array, Result], Result], used: Index, count: int, start: Result
) -> Result:
    """Applies `body` to the `used` ones among `count` rows. The others must change nothing."""
    if not is_reversing():
        return jax.lax.fori_loop(0, used, body, start)

    def if_used(i: jax.Array, so_far: Result) -> Result:
        return jax.lax.cond(i < used, body, lambda _, x: x, i, so_far)

    return jax.lax.fori_loop(0, count, if_used, start)


def if_any(flags: Array, compute: Callable[[], Result], otherwise: Result) -> Result:
    """`compute()`, which must be `otherwise` if no flag is set. A CPU then skips it."""
    return jax.lax.cond(flags.any(), compute, lambda: otherwise) if is_sequential() else compute()


def take_rows(table: Array, start: Index, count: int = 1, axis: int = 0) -> jax.Array:
    return jax.lax.dynamic_slice_in_dim(table, start, count, axis, allow_negative_indices=False)


def put_rows(table: Array, start: Index, rows: Array, axis: int = 0) -> jax.Array:
    """An update in place is not vectorised if its rows' computation is fused into it."""
    return jax.lax.dynamic_update_slice_in_dim(
        table, materialize(rows), start, axis, allow_negative_indices=False
    )


def _row(tables: Tables, i: Index) -> Tables:
    return jax.tree.map(lambda x: x if len(x) == 1 else take_rows(x, i), tables)
