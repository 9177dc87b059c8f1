"""Cholesky factors, Uᵀ U, by the method that suits each platform.

A matrix is (n, n, L), and right-hand sides are (..., n, L). What lies below U's diagonal means
nothing.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from mjxctrl.physics.engine.math.arrays import contract
from mjxctrl.physics.engine.math.sparse_cholesky import Factor, LowerTriangle
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import join, materialize
from mjxctrl.physics.transforms.loops import put_rows, take_rows
from mjxctrl.physics.transforms.tuning import tuning

_ROWS = 8  # Of the factor so far, subtracted from a new row at once.


def factor(matrix: Array) -> Callable[[Array], Array]:
    """What solves for right-hand sides. It is a pytree."""
    method = tuning().cholesky
    if method == "batched":
        return Partial(_substitute_batched, _factor_batched(matrix))
    if method == "rows":
        return Partial(_substitute_by_rows, materialize(_factor_by_rows(matrix)))
    if is_sparse(len(matrix)):
        return Partial(Factor.solve, LowerTriangle.of(matrix).factor())
    return Partial(_substitute_unrolled, _factor_unrolled(matrix))


def solve_once(matrix: Array, rhs: Array) -> Array:
    """For one right-hand side, which needs no loop if the matrix is small."""
    if len(matrix) <= tuning().unrolled_cholesky:
        return _substitute_unrolled(_factor_unrolled(matrix), rhs)
    return factor(matrix)(rhs)


def is_sparse(size: int) -> bool:
    """Whether a matrix of this size is factored as a `LowerTriangle`."""
    return tuning().cholesky == "sparse" and size > tuning().unrolled_cholesky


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


def _factor_batched(matrix: Array) -> Array:
    lower = jax.lax.linalg.cholesky(jnp.transpose(matrix), symmetrize_input=False)
    return jnp.transpose(lower)


def _substitute_batched(upper: Array, rhs: Array) -> Array:
    columns = jnp.transpose(rhs.reshape(-1, *rhs.shape[-2:]))
    lower = jnp.broadcast_to(jnp.transpose(upper), (len(columns), *upper.shape[:2]))
    return jnp.transpose(jax.scipy.linalg.cho_solve((lower, True), columns)).reshape(rhs.shape)


def _factor_unrolled(matrix: Array) -> list[Array]:
    """Each row of U, from its diagonal on, with no loop."""
    rows: list[Array] = []
    for i in range(len(matrix)):
        row = matrix[i, i:]
        for k, above in enumerate(rows):
            row = row - above[i - k] * above[i - k :]
        rows.append(materialize(row * materialize(jax.lax.rsqrt(row[0]))))
    return rows


def _substitute_unrolled(rows: list[Array], rhs: Array) -> Array:
    half: list[Array] = []
    for i, row in enumerate(rows):
        rest = rhs[..., i, :]
        for k, x in enumerate(half):
            rest = rest - rows[k][i - k] * x
        half.append(materialize(rest / row[0]))
    solution: list[Array] = []
    for row, rest in zip(rows[::-1], half[::-1], strict=True):
        for k, x in enumerate(solution):
            rest = rest - row[k + 1] * x
        solution.insert(0, materialize(rest / row[0]))
    return join(solution, rhs.ndim - 2)
