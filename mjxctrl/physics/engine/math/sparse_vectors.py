"""Vectors along the kinematic tree, held as components so that the model's zeros are folded away.

A component has one row for each body, joint or dof. It is a traced (n, L) array, a NumPy (n, 1) one
if it is known, or `ZERO`. NumPy folds arithmetic on the known, and `ZERO` drops whole terms: in a
planar model two thirds of the components never reach XLA.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import numpy_for
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import join

_ROUNDING = 1e-15  # The compiler's sines of right angles and the like.


class _Zero:
    __array_ufunc__ = None  # Makes NumPy leave the arithmetic to this class.

    def _itself(self, *_: object) -> _Zero:
        return self

    def _other(self, other: Array) -> Array:
        return other

    __mul__ = __rmul__ = __neg__ = __getitem__ = _itself
    __add__ = __radd__ = __rsub__ = _other

    def __sub__(self, other: Array) -> Array:
        return -other


ZERO = cast(Array, _Zero())


def _fold(x: Array | float) -> Array:
    is_zero = isinstance(x, np.ndarray) and (np.abs(x, dtype=float) < _ROUNDING).all()
    return ZERO if is_zero else cast(Array, x)


@jax.tree_util.register_pytree_node_class
class Vector:
    """Any number of components. Indexing selects rows, and `*` scales by one number a row."""

    def __init__(self, components: Iterable[Array | float]):
        self.components = tuple(map(_fold, components))

    @classmethod
    def split(cls, stacked: Array) -> Vector:
        """From an array of shape (n, components, L)."""
        return cls(stacked[..., i, :] for i in range(stacked.shape[-2]))

    def stack(self, rows: int, lanes: int) -> Array:
        """To an array of shape (rows, components, lanes)."""
        filled = (0.0 if x is ZERO else x for x in self)
        return join([jnp.broadcast_to(x, (rows, lanes)) for x in filled], 1)

    def __iter__(self) -> Iterator[Array]:
        return iter(self.components)

    def __getitem__(
        self, rows: np.ndarray | jax.Array | slice | tuple[slice | None, ...]
    ) -> Vector:
        return Vector(x[rows] for x in self)

    def __add__(self, other: Vector) -> Vector:
        return self._zip(operator.add, other)

    def __sub__(self, other: Vector) -> Vector:
        return self._zip(operator.sub, other)

    def __mul__(self, factor: Array | float) -> Vector:
        return Vector(x * _fold(factor) for x in self)

    def _zip(self, operation: Callable[[Array, Array], Array], other: Vector) -> Vector:
        return Vector(operation(x, y) for x, y in zip(self, other, strict=True))

    def tree_flatten(self) -> tuple[tuple[Array, ...], None]:
        return self.components, None

    @classmethod
    def tree_unflatten(cls, _: None, components: Iterable[Array]) -> Vector:
        return cls(components)


Matrix = tuple[Vector, ...]
"""Its rows."""


def choose(condition: np.ndarray, a: Vector, b: Vector) -> Vector:
    """`a` in the rows where the known `condition` holds, and `b` in the others."""
    if condition.all() or not condition.any():
        return a if condition.all() else b
    pairs = ([0.0 if x is ZERO else x for x in pair] for pair in zip(a, b, strict=True))
    return Vector(numpy_for(*pair).where(condition[:, None], *pair) for pair in pairs)


def dot(a: Iterable[Array], b: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, (x * y for x, y in zip(a, b, strict=True)))


def cross(a: Vector, b: Vector) -> Vector:
    u, v = a.components, b.components
    return Vector(u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3))


def apply(matrix: Matrix | Array, v: Vector) -> Vector:
    return Vector(dot(row, v) for row in matrix)
