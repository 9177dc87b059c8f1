"""Dense linear algebra on one small matrix a lane."""

import jax
import jax.numpy as jnp

from mjxctrl.physics.stages.lanes import Array, contract, materialize


def times(symmetric: Array, x: Array) -> Array:
    """(n, n, L) times (n, L)."""
    return materialize(contract(symmetric, x))


def solve(matrix: Array, rhs: Array) -> Array:
    """Solves a positive definite system (n, n, L) for a right-hand side (n, L)."""
    return _eliminate(jnp.concatenate([matrix, rhs[:, None]], 1))[:, -1]


def _eliminate(table: Array) -> Array:
    """Gauss-Jordan elimination. It stays a loop: unrolled, XLA would repeat the early columns."""
    size = len(table)
    rows = jnp.arange(size)[:, None, None]

    def pivot(table: Array, k: Array) -> tuple[Array, Array, Array]:
        return table, table[k] / table[k, k], table[:, k]

    def clear_column(k: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        table, row, column = carry
        table = jnp.where(rows == k, row, table - column[:, None] * row)
        return pivot(table, jnp.minimum(k + 1, size - 1))

    return jax.lax.fori_loop(0, size, clear_column, pivot(table, 0))[0]
