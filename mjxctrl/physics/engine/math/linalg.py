"""Dense linear algebra on one small matrix a lane."""

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.types import Array, contract
from mjxctrl.physics.transforms.fusion import join, materialize, put_rows, take_rows
from mjxctrl.physics.transforms.lowering import on_cpu

_LARGEST_UNROLLED = 16  # Unrolled is three times as fast, but compiles in time n².
_ROWS_A_PASS = 8


def times(symmetric: Array, x: Array) -> Array:
    """(n, n, L) times (n, L)."""
    return materialize(contract(symmetric, x))


def outer_sum(a: Array, b: Array) -> Array:
    """The sum of the outer products of the rows of (k, n, L) and (k, n, L)."""
    if len(a) >= 48 and not on_cpu():
        return jnp.einsum("kil,kjl->ijl", a, b)
    return contract(a[:, :, None], b)


def solve(matrix: Array, rhs: Array) -> Array:
    """Solves a positive definite system (n, n, L) for a right-hand side (n, L)."""
    if len(matrix) > _LARGEST_UNROLLED:
        return substitute(cholesky(matrix), rhs)

    # Row i of the Cholesky factor, from its diagonal on, and entry i of the half-solved rhs.
    rows: list[Array] = []
    for i in range(len(matrix)):
        row = matrix[i, i:]
        for k, above in enumerate(rows):
            row -= above[i - k] * above[i - k :]
        rows.append(materialize(row * materialize(jax.lax.rsqrt(row[0]))))
    half: list[Array] = []
    for i, row in enumerate(rows):
        rest = rhs[i]
        for k, x in enumerate(half):
            rest -= rows[k][i - k] * x
        half.append(materialize(rest / row[0]))
    solution: list[Array] = []
    for row, rest in zip(rows[::-1], half[::-1], strict=True):
        for k, x in enumerate(solution):
            rest -= row[k + 1] * x
        solution.insert(0, materialize(rest / row[0]))
    return join(solution)


def cholesky(matrix: Array) -> Array:
    """The upper triangular U of (n, n, L) = Uᵀ U. What lies below its diagonal means nothing."""
    size = len(matrix)
    width = min(size, _ROWS_A_PASS) if on_cpu() else size

    def add_row(i: Array, upper: Array) -> Array:
        def subtract(block: Array, row: Array) -> Array:
            above = take_rows(upper, block * width, width)
            return row - contract(take_rows(above, i, axis=1), above)

        row = take_rows(matrix, i)[0]
        if width == size:
            row = materialize(subtract(0, row))
        else:
            row = jax.lax.fori_loop(0, jax.lax.div(i + width - 1, width), subtract, row)
        return put_rows(upper, i, row[None] * materialize(jax.lax.rsqrt(take_rows(row, i))))

    blank = jnp.zeros((size + -size % width, *matrix.shape[1:]))
    return jax.lax.fori_loop(0, size, add_row, blank)[:size]


def substitute(upper: Array, rhs: Array) -> Array:
    """Solves Uᵀ U x = rhs, for one or several right-hand sides (..., n, L)."""
    size = len(upper)
    place = np.arange(size)[:, None]

    def settle(x: Array, i: Array, line: Array, is_pending: Array) -> Array:
        value = materialize(take_rows(x, i, axis=x.ndim - 2) / take_rows(line, i))
        return jnp.where(place == i, value, x - jnp.where(is_pending, line, 0) * value)

    def down(i: Array, x: Array) -> Array:
        return settle(x, i, take_rows(upper, i)[0], place > i)

    def up(done: Array, x: Array) -> Array:
        i = size - 1 - done
        return settle(x, i, take_rows(upper, i, axis=1)[:, 0], place < i)

    return jax.lax.fori_loop(0, size, up, jax.lax.fori_loop(0, size, down, rhs))
