"""Cholesky factors, Uᵀ U, by the method that suits each platform.

A matrix is (n, n, L), and right-hand sides are (..., n, L). What lies below U's diagonal means
nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import contract
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import join, materialize
from mjxctrl.physics.transforms.loops import put_rows, take_rows
from mjxctrl.physics.transforms.tuning import tuning

_ROWS = 8  # Of the factor so far, subtracted from a new row at once.
_PANEL = 4  # Rows. A block of this size squared stays in registers.


class Cholesky(NamedTuple):
    upper: Array

    @classmethod
    def of(cls, matrix: Array) -> "Cholesky":
        return cls(_METHODS[tuning().cholesky].factor(matrix))

    def solve(self, rhs: Array) -> Array:
        return _METHODS[tuning().cholesky].substitute(self.upper, rhs)


def solve_once(matrix: Array, rhs: Array) -> Array:
    """For one right-hand side, which needs no loop if the matrix is small."""
    if len(matrix) <= tuning().unrolled_cholesky:
        return _solve_unrolled(matrix, rhs)
    return Cholesky.of(matrix).solve(rhs)


def _factor_by_rows(matrix: Array) -> Array:
    size = len(matrix)
    width = min(size, _ROWS)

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


def _substitute_by_rows(upper: Array, rhs: Array) -> Array:
    size = len(upper)
    place = np.arange(size)[:, None]

    def eliminate(x: Array, i: Array, line: Array, is_pending: Array) -> Array:
        value = materialize(take_rows(x, i, axis=x.ndim - 2) / take_rows(line, i))
        return jnp.where(place == i, value, x - jnp.where(is_pending, line, 0) * value)

    def forward(i: Array, x: Array) -> Array:
        return eliminate(x, i, take_rows(upper, i)[0], place > i)

    def backward(done: Array, x: Array) -> Array:
        i = size - 1 - done
        return eliminate(x, i, take_rows(upper, i, axis=1)[:, 0], place < i)

    return jax.lax.fori_loop(0, size, backward, jax.lax.fori_loop(0, size, forward, rhs))


def _factor_by_panels(matrix: Array) -> Array:
    """In place, and only above the diagonal, since each panel's columns are known while tracing."""
    size = len(matrix)
    for start in range(0, size, _PANEL):
        end = min(start + _PANEL, size)

        def subtract(
            block: Array, panel: Array, table: Array = matrix, start: int = start
        ) -> Array:
            above = take_rows(table, block * _PANEL, _PANEL)[:, start:]
            return panel - contract(above[:, : len(panel), None], above)

        panel = matrix[start:end, start:]
        panel = jax.lax.fori_loop(0, start // _PANEL, subtract, panel) if start else panel
        corner = _factor_rows(panel[:, : end - start])
        rows: list[Array] = []
        for i, row in enumerate(panel):
            for k, above in enumerate(rows):
                row = row - corner[k][i - k] * above
            rows.append(row * (1 / corner[i][0]))
        matrix = jax.lax.dynamic_update_slice(matrix, jnp.stack(rows), (start, start, 0))
    return matrix


def _substitute_by_panels(upper: Array, rhs: Array) -> Array:
    def forward(upper: Array, rest: Array) -> Array:
        solved: list[Array] = []
        for start in range(0, len(upper), _PANEL):
            end = min(start + _PANEL, len(upper))
            for i in range(start, end):
                x = rest[..., i - start, :]
                for k in range(start, i):
                    x = x - upper[k, i] * solved[k]
                solved.append(x * (1 / upper[i, i]))
            rest = rest[..., end - start :, :]
            for k in range(start, end):
                rest = rest - upper[k, end:] * solved[k][..., None, :]
        return jnp.stack(solved[::-1], -2)

    # With both axes reversed, Uᵀ is upper triangular too.
    return forward(jnp.swapaxes(upper[::-1, ::-1], 0, 1), forward(upper, rhs))


def _factor_batched(matrix: Array) -> Array:
    lower = jax.lax.linalg.cholesky(jnp.transpose(matrix), symmetrize_input=False)
    return jnp.transpose(lower)


def _substitute_batched(upper: Array, rhs: Array) -> Array:
    columns = jnp.transpose(rhs.reshape(-1, *rhs.shape[-2:]))
    lower = jnp.broadcast_to(jnp.transpose(upper), (len(columns), *upper.shape[:2]))
    return jnp.transpose(jax.scipy.linalg.cho_solve((lower, True), columns)).reshape(rhs.shape)


def _factor_rows(matrix: Array) -> list[Array]:
    """Each row of U, from its diagonal on, with no loop."""
    rows: list[Array] = []
    for i in range(len(matrix)):
        row = matrix[i, i:]
        for k, above in enumerate(rows):
            row = row - above[i - k] * above[i - k :]
        rows.append(materialize(row * materialize(jax.lax.rsqrt(row[0]))))
    return rows


def _solve_unrolled(matrix: Array, rhs: Array) -> Array:
    rows = _factor_rows(matrix)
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


class _Method(NamedTuple):
    factor: Callable[[Array], Array]
    substitute: Callable[[Array, Array], Array]


_METHODS = {
    "rows": _Method(_factor_by_rows, _substitute_by_rows),
    "panels": _Method(_factor_by_panels, _substitute_by_panels),
    "batched": _Method(_factor_batched, _substitute_batched),
}
