"""The model and data as the stages see them, and array helpers that suit the lane layout."""

import functools
import operator
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.fields import GRAVITY, Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.model.tree import Tree

Array = Any
"""A JAX array, or a NumPy one where the value is known while tracing."""

_MJX_FIELDS = frozenset(f.name for f in (*mjx.Data.fields(), *mjx.DataJAX.fields()))


class Data(SimpleNamespace):
    """The fields computed so far."""

    def select(self, names: Iterable[str]) -> Fields:
        return {name: getattr(self, name) for name in names}


class Model:
    """`MjModel`'s fields. Real arrays gain a lane axis, and are traced only if overridden."""

    def __init__(self, compiled: mujoco.MjModel, stock: mjx.Model, overrides: Fields):
        self.compiled, self.stock, self.overrides = compiled, stock, overrides
        self.tree = Tree(compiled)

    def __getattr__(self, name: str) -> Any:
        if name in self.overrides:
            return self.overrides[name]
        value = getattr(self.compiled, name)
        is_real_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        return value[..., None].astype(float) if is_real_array else value

    @property
    def gravity(self) -> Array:
        """(3, L)."""
        return self.overrides.get(GRAVITY, self.opt.gravity[:, None].astype(float))

    def disables(self, *features: str) -> bool:
        """Whether any of these flags, such as "CONTACT", is switched off."""
        bits = sum(int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{name}")) for name in features)
        return bool(self.opt.disableflags & bits)

    def may_be_nonzero(self, name: str) -> bool:
        return name in self.overrides or bool(getattr(self.compiled, name).any())


def run_mjx(
    m: Model, d: Data, stage: Callable[[mjx.Model, mjx.Data], mjx.Data], *results: str
) -> None:
    """Runs a stage of MJX's own, and stores these of its results on `d`."""

    def run(fields: Fields, overrides: Fields) -> Fields:
        model = conversion.with_overrides(m.stock, overrides)
        data = stage(model, conversion.sparse_mjx_data(fields))
        return {name: getattr(data if name in vars(data) else data._impl, name) for name in results}

    fields = {name: values for name, values in vars(d).items() if name in _MJX_FIELDS}
    vars(d).update(jax.vmap(run, in_axes=-1, out_axes=-1)(fields, m.overrides))


def total(x: Array, axis: int = 0) -> Array:
    """`x.sum(axis)`. XLA's own reductions are ten times slower on a CPU, and do not fuse."""
    return functools.reduce(operator.add, _slices(x, axis))


def contract(a: Array, b: Array, axis: int = 0) -> Array:
    """`(a * b).sum(axis)`, without ever storing the products."""
    products = map(operator.mul, _slices(a, axis), _slices(b, axis))
    return functools.reduce(operator.add, products)


def any_of(x: Array, axis: int = 0) -> Array:
    return functools.reduce(operator.or_, _slices(x, axis))


def least(keys: Array, *values: Array) -> list[Array]:
    """The first least of `keys` along the first axis, and each of `values` there."""
    best = [x[0] for x in (keys, *values)]
    for i in range(1, len(keys)):
        wins = keys[i] < best[0]
        best = [
            _where_leading(wins, x[i], old) for x, old in zip((keys, *values), best, strict=True)
        ]
    return best


def _where_leading(condition: Array, a: Array, b: Array) -> Array:
    """`where`, with one condition for all the components of a vector or matrix."""
    extra = max(np.ndim(a) - condition.ndim, 0)
    return jnp.where(jnp.expand_dims(condition, range(-1 - extra, -1)), a, b)


def _slices(x: Array, axis: int) -> list[Array]:
    x = jnp.asarray(x)
    return [jax.lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]


def combine(weights: np.ndarray, rows: Array) -> Array:
    """Fixed linear combinations of `rows`, such as sums over subtrees: (a, b) and (b, ...)."""
    return jnp.tensordot(weights.astype(float), rows, 1)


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


def numpy_for(*arrays: Array) -> Any:
    """NumPy if all of these are known while tracing, so that they stay so; else `jax.numpy`."""
    return jnp if any(isinstance(x, jax.Array) for x in arrays) else np


def stack(arrays: Iterable[Array], axis: int = 0) -> Array:
    """Stacks, broadcasting constants to the lanes."""
    arrays = list(arrays)
    xp = numpy_for(*arrays)
    return xp.stack(xp.broadcast_arrays(*arrays), axis)


def concatenate(arrays: Iterable[Array], axis: int = 0) -> Array:
    """Concatenates, broadcasting along the other axes."""
    arrays = list(arrays)
    xp, axis = numpy_for(*arrays), axis % arrays[0].ndim
    shape = np.broadcast_shapes(*(x.shape[:axis] + x.shape[axis + 1 :] for x in arrays))
    return xp.concatenate(
        [xp.broadcast_to(x, (*shape[:axis], x.shape[axis], *shape[axis:])) for x in arrays], axis
    )
