"""Array operations that suit the lane layout, and keep in NumPy what is known while tracing."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.derivatives import is_reversing
from mjxctrl.physics.transforms.tuning import tuning

Rows = TypeVar("Rows")


def add_up(arrays: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, arrays)


def collapse(x: Array) -> Array:
    """With its first two axes as one."""
    return x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])


def total(x: Array, axis: int = 0) -> Array:
    """`x.sum(axis)`. XLA's own reductions are ten times slower on a CPU, and do not fuse."""
    is_whole = is_reversing() or _is_along_vectors(x.shape, axis)
    return jnp.sum(x, axis, promote_integers=False) if is_whole else add_up(_slices(x, axis))


def contract(a: Array, b: Array, axis: int = 0) -> Array:
    """`(a * b).sum(axis)`, without ever storing the products."""
    # In reverse mode, each slice's cotangent would be padded to the whole array.
    if is_reversing() or (_is_along_vectors(a.shape, axis) and _is_along_vectors(b.shape, axis)):
        return jnp.sum(jnp.moveaxis(a, axis, -1) * jnp.moveaxis(b, axis, -1), -1)
    return add_up(map(operator.mul, _slices(a, axis), _slices(b, axis)))


@jax.custom_jvp
def sqrt(x: Array) -> Array:
    """With no slope at zero, where `jnp.sqrt`'s is infinite."""
    return jnp.sqrt(x)


sqrt.defjvps(lambda tangent, root, x: tangent * jnp.where(x > 0, 0.5 / root, 0))


def any_of(x: Array, axis: int = 0) -> Array:
    if _is_along_vectors(x.shape, axis):
        return jnp.any(x, axis)
    return functools.reduce(operator.or_, _slices(x, axis))


def least(keys: Array | Sequence[Array], *values: Array | Sequence[Array]) -> list[Array]:
    """The first least of `keys` along the first axis, and each of `values` there."""
    best = [x[0] for x in (keys, *values)]
    for i in range(1, len(keys)):
        wins = keys[i] < best[0]
        best = [
            _where_leading(wins, x[i], old) for x, old in zip((keys, *values), best, strict=True)
        ]
    return best


def pick(table: Array, index: Array) -> Array:
    """Each lane's own rows of a table: (n, ..., L) at (k, L) gives (k, ..., L).

    Where all rows are one known constant, nothing is looked up and k and L are 1.
    """
    if isinstance(index, np.ndarray):
        return table[index[:, 0]]
    if isinstance(table, np.ndarray) and (table == table[:1]).all():
        return table[:1]
    index = index.reshape(len(index), *(1,) * (table.ndim - 2), index.shape[-1])
    return jnp.take_along_axis(jnp.asarray(table), index, 0, mode="clip")


def look_up(table: np.ndarray, index: Array) -> Array:
    """`pick` from a known table, for an index with any number of leading axes."""
    found = pick(table, index.reshape(-1, index.shape[-1]))
    leading = index.shape[:-1] if len(found) > 1 else (1,) * (index.ndim - 1)
    return found.reshape(*leading, *found.shape[1:])


def sparse_product(matrix: Array, pattern: np.ndarray, x: Array) -> Array:
    """`matrix @ x`, of (n, k, L) and (k, L). The matrix is zero outside `pattern`, (n, k)."""
    if not (width := pattern.sum(1).max(initial=0)):
        return np.zeros((len(pattern), 1))
    columns = np.argsort(~pattern, axis=1, kind="stable")[:, :width]
    rows = np.arange(len(pattern))
    return add_up(matrix[rows, column] * x[column] for column in columns.T)


def by_kind(kinds: np.ndarray, compute: Callable[[int, np.ndarray], Rows]) -> Rows:
    """Joins the rows that `compute(kind, ids)` gives for each kind, in the order of the ids."""
    groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    parts = [compute(int(kinds[ids[0]]), ids) for ids in groups]
    order = np.argsort(np.concatenate(groups))
    return jax.tree.map(lambda *xs: concatenate(xs)[order], *parts) if parts[1:] else parts[0]


def replace_rows(table: Array, places: np.ndarray, rows: Array) -> Array:
    """`table.at[places.ravel()].set(rows)` as a gather, which fuses where a scatter does not."""
    source = np.arange(len(table))
    source[places.ravel()] = len(table) + np.arange(places.size)
    return concatenate([table, rows])[source]


def numpy_for(*arrays: object) -> ModuleType:
    """NumPy if all of these are known while tracing, so that they stay so; else `jax.numpy`."""
    return jnp if any(isinstance(x, jax.Array) for x in arrays) else np


def stack(arrays: Iterable[ArrayLike], axis: int = 0) -> Array:
    """Stacks, broadcasting constants to the lanes."""
    arrays = list(arrays)
    xp = numpy_for(*arrays)
    return xp.stack(xp.broadcast_arrays(*arrays), axis)


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    """Concatenates, broadcasting along the other axes."""
    xp, axis = numpy_for(*arrays), axis % arrays[0].ndim
    shape = np.broadcast_shapes(*(x.shape[:axis] + x.shape[axis + 1 :] for x in arrays))
    return xp.concatenate(
        [xp.broadcast_to(x, (*shape[:axis], x.shape[axis], *shape[axis:])) for x in arrays], axis
    )


def _where_leading(condition: Array, a: Array, b: Array) -> Array:
    """`where`, with one condition for all the components of a vector or matrix."""
    extra = max(np.ndim(a) - condition.ndim, 0)
    return jnp.where(jnp.expand_dims(condition, range(-1 - extra, -1)), a, b)


def _is_along_vectors(shape: tuple[int, ...], axis: int) -> bool:
    """Whether this is the one axis that is long enough to be reduced by vector instructions."""
    long = [i for i, n in enumerate(shape) if n >= tuning().reduced_by_vectors]
    return long == [axis % len(shape)]


def _slices(x: Array, axis: int) -> list[Array]:
    x = jnp.asarray(x)
    return [jax.lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]
