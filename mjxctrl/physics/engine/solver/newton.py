"""Newton's method on MuJoCo's convex constraint problem, run until it has converged."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.physics.engine.constraints.rows import Rows, respond
from mjxctrl.physics.engine.math import linalg
from mjxctrl.physics.engine.types import Array, any_of, contract, total
from mjxctrl.physics.transforms.fusion import map_rows, materialize, reduce_rows

_MAX_ITERATIONS = 100
_MAX_SEARCH_STEPS = 15
_SEARCH_TOLERANCE = 0.1  # Of the slope at the start of the line.
_ROUNDINGS = 30


class Group(NamedTuple):
    rows: Rows
    used: Array = None  # If given, no lane has more rows than these in use.

    def project(self, x: Array) -> Array:
        return materialize(map_rows(lambda rows: rows.project(x), self.used, self.rows))


class _Iterate(NamedTuple):
    qacc: Array
    residuals: list[Array]
    done: Array
    count: Array


def solve(
    mass: Array, force: Array, warmstart: Array, groups: Sequence[Group]
) -> tuple[Array, list[Array]]:
    """The acceleration that balances the smooth `force` with the groups', and their residuals."""
    if not groups:
        return linalg.solve(mass, force), []

    def improve(at: _Iterate) -> _Iterate:
        smooth_pull = materialize(force - linalg.times(mass, at.qacc))
        pull, hessian = materialize(_over(groups, _add_rows, (smooth_pull, mass), at.residuals))
        step = materialize(linalg.solve(hessian, pull))
        changes = [group.project(step) for group in groups]

        exact = ~_over(groups, _misjudged, jnp.zeros_like(at.done), at.residuals, changes)
        line = _Line(
            groups, at.residuals, changes,
            -contract(step, smooth_pull), contract(step, linalg.times(mass, step)),
        )  # fmt: skip
        size = _search(line, descent=contract(step, pull), skip=exact | at.done)
        size = materialize(jnp.where(at.done, 0, size))
        residuals = [x + size * change for x, change in zip(at.residuals, changes, strict=True)]
        stalled = ~any_of(jnp.abs(size * step) > _epsilon(step) * jnp.abs(at.qacc))
        return _Iterate(at.qacc + size * step, residuals, at.done | exact | stalled, at.count + 1)

    def unfinished(at: _Iterate) -> Array:
        return ~at.done.all() & (at.count < _MAX_ITERATIONS)

    start = _Iterate(
        warmstart,
        [group.project(warmstart) - group.rows.aref for group in groups],
        jnp.zeros(warmstart.shape[-1], bool),
        jnp.int32(0),
    )
    end = jax.lax.while_loop(unfinished, improve, start)
    return end.qacc, end.residuals


def _over(
    groups: Sequence[Group], add: Callable[..., Any], start: Any, *tables: list[Array]
) -> Any:
    """Applies `add` to the rows of each group in turn, with that group's entry in each table."""
    for group, *own in zip(groups, *tables, strict=True):
        start = materialize(reduce_rows(add, start, group.used, group.rows, *own))
    return start


def _add_rows(system: tuple[Array, Array], rows: Rows, residual: Array) -> tuple[Array, Array]:
    return rows.add_to_newton_system(residual, *system)


def _misjudged(wrong: Array, rows: Rows, residual: Array, change: Array) -> Array:
    """Whether the whole step leads to other forces than it assumed. If not, it is at the minimum.

    For pyramidal cones that is when a row switches on or off. A tolerance on the gradient or the
    cost, as C has, would be out of float32's reach. NaN counts as right, and so ends the loop.
    """
    (force, growth), reached = respond(rows, residual, change), rows.force(residual + change)
    error, scale = jnp.abs(force + growth - reached), jnp.abs(residual) + jnp.abs(change)
    if scale.ndim == 3:  # A contact's axes are judged together.
        error, scale = total(materialize(error), 1), total(scale, 1)
    excess = materialize(error - _ROUNDINGS * _epsilon(scale) * rows.stiffness * scale)
    return wrong | any_of(excess > 0)


class _Line(NamedTuple):
    """The cost along a step. The smooth part is a parabola with this slope and curvature."""

    groups: Sequence[Group]
    residuals: list[Array]
    changes: list[Array]
    slope: Array
    curvature: Array

    def derivatives(self, size: Array) -> tuple[Array, Array]:
        def add(sums: tuple[Array, Array], rows: Rows, residual: Array, change: Array) -> Any:
            force, growth = materialize(respond(rows, residual + size * change, change))
            return sums[0] - _inner(force, change), sums[1] - _inner(growth, change)

        smooth = self.slope + size * self.curvature, self.curvature
        return _over(self.groups, add, smooth, self.residuals, self.changes)


def _search(line: _Line, descent: Array, skip: Array) -> Array:
    """The step size that minimises the cost: Newton's method in one dimension, within a bracket."""
    line = line._replace(slope=materialize(line.slope), curvature=materialize(line.curvature))
    skip, flat = materialize((skip | ~(descent > 0), _SEARCH_TOLERANCE * descent))

    def refine(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        size, low, high, done, count = carry
        first, second = line.derivatives(size)
        done |= ~(jnp.abs(first) > flat)
        low, high = jnp.where(first < 0, size, low), jnp.where(first < 0, high, size)
        guess = size - first / second
        guess = jnp.where(
            (low < guess) & (guess < high), guess, (low + jnp.minimum(high, 3 * size)) / 2
        )
        return jnp.where(done, size, guess), low, high, done, count + 1

    ones = jnp.ones_like(descent)
    start = ones, jnp.zeros_like(ones), jnp.inf * ones, skip, jnp.int32(0)
    return jax.lax.while_loop(lambda c: ~c[3].all() & (c[4] < _MAX_SEARCH_STEPS), refine, start)[0]


def _inner(a: Array, b: Array) -> Array:
    return total(contract(a, b, 1)) if a.ndim == 3 else contract(a, b)


def _epsilon(x: Array) -> float:
    return float(jnp.finfo(x.dtype).eps)
