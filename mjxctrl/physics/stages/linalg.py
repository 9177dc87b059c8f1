"""Dense linear algebra on one small matrix a lane."""

import jax
import jax.numpy as jnp

from mjxctrl.physics.stages.lanes import Array, contract, materialize

_PANEL = 16


def times(symmetric: Array, x: Array) -> Array:
    """(n, n, L) times (n, L)."""
    return materialize(contract(symmetric, x))


def outer_sum(a: Array, b: Array) -> Array:
    """The sum of the outer products of the rows of (k, n, L) and (k, n, L)."""
    if len(a) >= 48 and a.shape[1] >= 16:  # Large enough to repay a matrix product's transposes.
        return jnp.einsum("kil,kjl->ijl", a, b)
    return contract(a[:, :, None], b)


def solve(matrix: Array, rhs: Array) -> Array:
    """Solves a positive definite system (n, n, L) for a right-hand side (n, L)."""
    return solve_many(matrix, rhs[:, None])[:, 0]


def solve_many(matrix: Array, rhs: Array) -> Array:
    """The same for (n, k, L). A large system goes a panel of rows at a time, to stay in cache."""
    table = jnp.concatenate([matrix, rhs], 1)
    return _solve_table(table) if len(matrix) > 2 * _PANEL else _eliminate(table)[:, len(matrix) :]


def _solve_table(table: Array) -> Array:
    rest = len(table) - _PANEL
    if rest <= _PANEL // 2:
        return _eliminate(table)[:, len(table) :]
    panel = materialize(_eliminate(table[:_PANEL])[:, _PANEL:])
    below = table[_PANEL:, _PANEL:] - contract(table[_PANEL:, :_PANEL, None], panel, -3)
    later = materialize(_solve_table(materialize(below)))
    return jnp.concatenate([panel[:, rest:] - contract(panel[:, :rest, None], later, -3), later])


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
