"""The factorisation Lᵀ D L of a matrix whose blocks are mostly zero, for one thread.

It eliminates from the last dof to the first, which is from the leaves of the kinematic tree to its
roots. So the mass matrix has no fill-in, and nor has a contact with the world. One between two
limbs fills only the blocks between those. The zero blocks are found at run time, and skipped.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import any_of, contract
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.loops import put_rows, take_rows

_PANEL = 4  # Rows that are eliminated together. A block of this size squared stays in registers.
_VECTOR = 16  # Columns that are updated together.


class LowerTriangle(NamedTuple):
    """A symmetric positive definite matrix, which is `entries` plus `diagonal`.

    It is padded with the identity to whole panels, and its rows to whole vectors. What lies above
    the diagonal means nothing.
    """

    entries: Array
    diagonal: Array

    @classmethod
    def of(cls, matrix: Array) -> LowerTriangle:
        size, _, lanes = matrix.shape
        rows = _padded(matrix)
        entries = jnp.concatenate([rows, jnp.zeros((-size % _PANEL, *rows.shape[1:]))])
        is_padding = np.arange(entries.shape[1])[:, None] >= size
        return cls(entries, jnp.zeros(lanes) + is_padding)

    def plus_diagonal(self, diagonal: Array) -> LowerTriangle:
        return self._replace(diagonal=self.diagonal + _padded(diagonal))

    def plus_outer(self, a: Array, b: Array) -> LowerTriangle:
        """Adds aᵀ b, for two of (k, n, L). Where a column of `a` is zero, that of `b` must be."""
        a, b, panels = _padded(a), _padded(b), len(self.entries) // _PANEL
        return self._replace(entries=_add_outer(self.entries, a, b, panels)[0])

    def solve(self, rhs: Array) -> Array:
        return self.factor().solve(rhs)

    def factor(self) -> Factor:
        panels, columns = len(self.entries) // _PANEL, np.arange(len(self.diagonal))[:, None]

        def eliminate(done: Array, so_far: Factor) -> Factor:
            panel, matrix = panels - 1 - done, so_far.lower
            start = panel * _PANEL
            rows, corner = list(take_rows(matrix, start, _PANEL)), _corner(matrix, start)
            extra, inverses = take_rows(self.diagonal, start, _PANEL), {}
            for i in reversed(range(_PANEL)):
                inverses[i] = 1 / (corner[i][i] + extra[i])
                for k in range(i):
                    share = corner[i][k] * inverses[i]
                    rows[k] = rows[k] - share * rows[i]
                    corner[k] = [x - share * y for x, y in zip(corner[k], corner[i], strict=True)]
            below = jnp.stack([jnp.where(columns < start + i, x, 0) for i, x in enumerate(rows)])
            inverse = jnp.stack([inverses[i] for i in range(_PANEL)])
            lower = below * inverse[:, None]
            matrix, first = _add_outer(put_rows(matrix, start, lower), lower, -below, panel)
            firsts = put_rows(so_far.first, panel, first[None])
            return Factor(matrix, put_rows(so_far.inverse, start, inverse), firsts)

        start = Factor(self.entries, jnp.zeros_like(self.diagonal), jnp.zeros(panels, int))
        return jax.lax.fori_loop(0, panels, eliminate, start)


class Factor(NamedTuple):
    lower: Array  # L, less its diagonal of ones.
    inverse: Array  # Of D's diagonal.
    first: Array  # For each panel, the first of its vectors that is not zero.

    def solve(self, rhs: Array) -> Array:
        """For right-hand sides of (..., n, L)."""
        panels, axis = len(self.first), rhs.ndim - 2

        def backward(done: Array, x: Array) -> Array:
            panel = panels - 1 - done
            corner = _corner(self.lower, panel * _PANEL)
            own = list(jnp.unstack(take_rows(x, panel * _PANEL, _PANEL, axis), axis=axis))
            for i in reversed(range(_PANEL)):
                own[:i] = [own[k] - corner[i][k] * own[i] for k in range(i)]

            def subtract(rows: Array, column: Array, x: Array) -> Array:
                rest = take_rows(x, column, _VECTOR, axis)
                for i in reversed(range(_PANEL)):
                    rest = rest - rows[i] * own[i][..., None, :]
                return put_rows(x, column, rest, axis)

            return self._along(panel, subtract, x)

        halfway = self.inverse * jax.lax.fori_loop(0, panels, backward, _padded(rhs))

        def forward(panel: Array, x: Array) -> Array:
            def add(rows: Array, column: Array, sums: Array) -> Array:
                return sums + rows * take_rows(x, column, _VECTOR, axis)[..., None, :, :]

            start, none = panel * _PANEL, jnp.zeros((*x.shape[:-2], _PANEL, _VECTOR, x.shape[-1]))
            rest = take_rows(halfway, start, _PANEL, axis) - self._along(panel, add, none).sum(-2)
            own, corner = list(jnp.unstack(rest, axis=axis)), _corner(self.lower, start)
            for i in range(_PANEL):
                for k in range(i):
                    own[i] = own[i] - corner[i][k] * own[k]
            return put_rows(x, start, jnp.stack(own, axis), axis)

        solved = jax.lax.fori_loop(0, panels, forward, jnp.zeros_like(halfway))
        return solved[..., : rhs.shape[-2], :]

    def _along(self, panel: Array, body: Callable[[Array, Array, Array], Array], x: Array) -> Array:
        """Applies `body` to the panel's rows a vector at a time, and to that vector's place."""

        def apply(vector: Array, x: Array) -> Array:
            column = vector * _VECTOR
            return body(_block(self.lower, panel * _PANEL, column, _VECTOR), column, x)

        return jax.lax.fori_loop(take_rows(self.first, panel)[0], _last(panel) + 1, apply, x)


def _add_outer(matrix: Array, a: Array, b: Array, panels: Array | int) -> tuple[Array, Array]:
    """Adds aᵀ b to the first `panels`, as far as their diagonal. Gives the first vector used."""
    is_used = any_of(a != 0)

    def add_panel(panel: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (matrix, first), start = carry, panel * _PANEL
        weights = take_rows(a, start, _PANEL, axis=1)[:, :, None]

        def add_vector(vector: Array, matrix: Array) -> Array:
            column = vector * _VECTOR
            change = contract(weights, take_rows(b, column, _VECTOR, axis=1))
            new, at = _block(matrix, start, column, _VECTOR) + change, (start, column, 0 * start)
            return jax.lax.dynamic_update_slice(matrix, new, at, allow_negative_indices=False)

        changes = take_rows(is_used, start, _PANEL).any()
        first = jnp.where(changes, jnp.minimum(first, _last(panel)), first)
        end = jnp.where(changes, _last(panel) + 1, 0)
        return jax.lax.fori_loop(first, end, add_vector, matrix), first

    return jax.lax.fori_loop(0, panels, add_panel, (matrix, _last(jnp.asarray(panels, int))))


def _last(panel: Array) -> Array:
    """The vector in which a panel meets the diagonal."""
    return jax.lax.div(panel, _VECTOR // _PANEL)


def _block(matrix: Array, row: Array, column: Array, width: int) -> Array:
    at, shape = (row, column, 0 * row), (_PANEL, width, matrix.shape[-1])
    return jax.lax.dynamic_slice(matrix, at, shape, allow_negative_indices=False)


def _corner(matrix: Array, start: Array) -> list[list[Array]]:
    """The block of a panel that lies on the diagonal."""
    return list(map(list, _block(matrix, start, start, _PANEL)))


def _padded(x: Array) -> Array:
    """(..., n, L), to whole vectors."""
    return jnp.pad(x, [*[(0, 0)] * (x.ndim - 2), (0, -x.shape[-2] % _VECTOR), (0, 0)])
