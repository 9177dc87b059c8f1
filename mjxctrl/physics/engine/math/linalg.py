"""One small positive definite matrix a lane, as an operator. Only this file knows its layout."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import contract, total
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import join, materialize
from mjxctrl.physics.transforms.loops import put_rows, take_rows
from mjxctrl.physics.transforms.tuning import tuning


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Symmetric:
    """The mass matrix, or that plus other terms. Vectors are (n, L)."""

    _entries: Array  # (n, n, L)

    def multiply(self, x: Array) -> Array:
        chex.assert_shape(x, (len(self._entries), None))
        return materialize(contract(self._entries, x))

    def factor(self) -> Cholesky:
        return Cholesky(materialize(_cholesky(self._entries)))

    def solve(self, rhs: Array) -> Array:
        """For one right-hand side, which is faster than `factor` if the matrix is small."""
        chex.assert_shape(rhs, (len(self._entries), None))
        if len(self._entries) <= tuning().unrolled_cholesky:
            return _solve_unrolled(self._entries, rhs)
        return Cholesky(_cholesky(self._entries)).solve(rhs)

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


class Cholesky(NamedTuple):
    upper: Array  # U of Uᵀ U, (n, n, L). What lies below its diagonal means nothing.

    def solve(self, rhs: Array) -> Array:
        """For one or several right-hand sides, (..., n, L)."""
        size = len(self.upper)
        place = np.arange(size)[:, None]

        def eliminate(x: Array, i: Array, line: Array, is_pending: Array) -> Array:
            value = materialize(take_rows(x, i, axis=x.ndim - 2) / take_rows(line, i))
            return jnp.where(place == i, value, x - jnp.where(is_pending, line, 0) * value)

        def forward(i: Array, x: Array) -> Array:
            return eliminate(x, i, take_rows(self.upper, i)[0], place > i)

        def backward(done: Array, x: Array) -> Array:
            i = size - 1 - done
            return eliminate(x, i, take_rows(self.upper, i, axis=1)[:, 0], place < i)

        return jax.lax.fori_loop(0, size, backward, jax.lax.fori_loop(0, size, forward, rhs))


def _cholesky(matrix: Array) -> Array:
    size = len(matrix)
    width = min(size, tuning().cholesky_rows)

    def add_row(i: Array, upper: Array) -> Array:
        def subtract(block: Array | int, row: Array) -> Array:
            above = take_rows(upper, block * width, width)
            return row - contract(take_rows(above, i, axis=1), above)

        row: Array = take_rows(matrix, i)[0]
        if width == size:
            row = materialize(subtract(0, row))
        else:
            row = jax.lax.fori_loop(0, jax.lax.div(i + width - 1, width), subtract, row)
        return put_rows(upper, i, row[None] * materialize(jax.lax.rsqrt(take_rows(row, i))))

    blank = jnp.zeros((size + -size % width, *matrix.shape[1:]))
    return jax.lax.fori_loop(0, size, add_row, blank)[:size]


def _solve_unrolled(matrix: Array, rhs: Array) -> Array:
    # Row i of the Cholesky factor, from its diagonal on, and entry i of the half-solved rhs.
    rows: list[Array] = []
    for i in range(len(matrix)):
        row = matrix[i, i:]
        for k, above in enumerate(rows):
            row = row - above[i - k] * above[i - k :]
        rows.append(materialize(row * materialize(jax.lax.rsqrt(row[0]))))
    half: list[Array] = []
    for i, row in enumerate(rows):
        rest = rhs[i]
        for k, x in enumerate(half):
            rest = rest - rows[k][i - k] * x
        half.append(materialize(rest / row[0]))
    solution: list[Array] = []
    for row, rest in zip(rows[::-1], half[::-1], strict=True):
        for k, x in enumerate(solution):
            rest = rest - row[k + 1] * x
        solution.insert(0, materialize(rest / row[0]))
    return join(solution)
