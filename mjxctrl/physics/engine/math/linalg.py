"""One small positive definite matrix a lane, as an operator. Only this file knows its layout."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Protocol

import chex
import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import cholesky
from mjxctrl.physics.engine.math.arrays import concatenate, contract, total
from mjxctrl.physics.engine.math.sparse_cholesky import LowerTriangle
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.derivatives import frozen, is_differentiating, solve_linear
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import take_rows
from mjxctrl.physics.transforms.tuning import tuning


class Solvable(Protocol):
    """A matrix that is only added to, and then solved with. The methods are `Symmetric`'s."""

    def plus_diagonal(self, diagonal: Array) -> Solvable: ...

    def plus_outer(self, a: Array, b: Array) -> Solvable: ...

    def solve(self, rhs: Array) -> Array: ...


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Symmetric:
    """The mass matrix, or that plus other terms. Vectors are (n, L)."""

    _entries: Array  # (n, n, L)

    def multiply(self, x: Array) -> Array:
        chex.assert_shape(x, (len(self._entries), None))
        return materialize(contract(self._entries, x))

    def for_solving(self) -> Solvable:
        is_sparse = cholesky.is_sparse(len(self._entries)) and not is_differentiating()
        return LowerTriangle.of(self._entries) if is_sparse else self

    def inverse(self) -> Callable[[Array], Array]:
        """What solves for right-hand sides of (..., n, L), with one factorisation."""
        solve = frozen(lambda: cholesky.factor(self._entries))

        def multiply(x: Array) -> Array:
            return contract(self._entries, x[..., None, :, :], -2)

        return lambda rhs: solve_linear(multiply, rhs, solve)

    def solve(self, rhs: Array) -> Array:
        """For one right-hand side, which is faster than `inverse` if the matrix is small."""
        chex.assert_shape(rhs, (len(self._entries), None))
        if is_differentiating():
            return self.inverse()(rhs)
        return cholesky.solve_once(self._entries, rhs)

    def entries(self) -> Array:
        """(n, n, L)."""
        return self._entries

    def trace(self) -> Array:
        diagonal = np.arange(len(self._entries))
        return total(self._entries[diagonal, diagonal])

    def plus(self, entries: Array) -> Symmetric:
        return Symmetric(self._entries + entries)

    def plus_diagonal(self, diagonal: Array) -> Symmetric:
        return self.plus(np.eye(len(self._entries))[..., None] * diagonal)

    def plus_outer(self, a: Array, b: Array) -> Symmetric:
        """Adds aᵀ b, for two of (k, n, L)."""
        if len(a) >= tuning().outer_products:
            return self.plus(jnp.einsum("kil,kjl->ijl", a, b))
        return self.plus(contract(a[:, :, None], b))


def solve_unsymmetric(matrix: Array, rhs: Array) -> Array:
    """Gauss-Jordan elimination of (k, n, n, L) and (k, n, L), with no pivoting, as in C."""
    rank = np.arange(matrix.shape[1])[:, None, None]

    def eliminate(i: Array, system: Array) -> Array:
        row, column = take_rows(system, i, axis=1), take_rows(system, i, axis=2)
        row = materialize(row / take_rows(row, i, axis=2))
        return jnp.where(rank == i, row, system - materialize(column) * row)

    augmented = concatenate([matrix, rhs[:, :, None]], 2)
    return jax.lax.fori_loop(0, len(rank), eliminate, augmented)[:, :, -1]
