"""Newton's method on MuJoCo's convex constraint problem, run until it has converged."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from mjxctrl.physics.engine.constraints.rows import Group, Rows, linearize
from mjxctrl.physics.engine.math.arrays import any_of, contract, total
from mjxctrl.physics.engine.math.linalg import Solvable, Symmetric
from mjxctrl.physics.engine.types import stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.derivatives import frozen, is_differentiating, with_derivative_of
from mjxctrl.physics.transforms.loops import reduce_rows

_MAX_ITERATIONS = 100
_MAX_SEARCH_STEPS = 15
_SEARCH_TOLERANCE = 0.1  # Of the slope at the start of the line.
_ROUNDINGS = 30

Sum = TypeVar("Sum")


class Minimum(NamedTuple):
    qacc: Array
    residuals: dict[Group[Rows], Array]  # J qacc - aref.


class _Iterate(NamedTuple):
    qacc: Array
    residuals: list[Array]
    done: Array
    iterations: Array


@stage
def solve(
    mass: Symmetric, smooth: Array, warmstart: Array, groups: Sequence[Group[Rows]]
) -> Minimum:
    """The acceleration at which M qacc = smooth + Σ Jᵀ force(J qacc - aref)."""
    if not groups:
        return Minimum(mass.solve(smooth), {})
    qacc, residuals = frozen(lambda: _minimize(mass, smooth, warmstart, groups))
    if is_differentiating():
        qacc, residuals = _implicit(mass, smooth, groups, qacc, residuals)
    return Minimum(qacc, dict(zip(groups, residuals, strict=True)))


def _implicit(
    mass: Symmetric,
    smooth: Array,
    groups: Sequence[Group[Rows]],
    qacc: Array,
    residuals: list[Array],
) -> tuple[Array, list[Array]]:
    """The minimum, which moves as one more step of Newton's method would.

    That is the implicit function theorem, for the net force that stays at zero.
    """

    def following(qacc: Array) -> list[Array]:
        fresh = (group.multiply(qacc) - group.rows.aref for group in groups)
        return list(map(with_derivative_of, residuals, fresh))

    inertia = mass.for_solving()
    hessian = frozen(lambda: _over(groups, _add_hessian, inertia, residuals))
    net = _over(groups, _add_force, smooth - mass.multiply(qacc), following(qacc))
    qacc = with_derivative_of(qacc, hessian.solve(net))
    return qacc, following(qacc)


def _minimize(
    mass: Symmetric, smooth: Array, warmstart: Array, groups: Sequence[Group[Rows]]
) -> tuple[Array, list[Array]]:
    inertia = mass.for_solving()

    def improve(at: _Iterate) -> _Iterate:
        # A net force is minus the cost's gradient.
        smooth_net = smooth - mass.multiply(at.qacc)
        net, hessian = _over(groups, _add_rows, (smooth_net, inertia), at.residuals)
        step = hessian.solve(net)
        changes = [group.multiply(step) for group in groups]

        none: Array = jnp.zeros_like(at.done)
        exact = ~_over(groups, _is_nonlinear, none, at.residuals, changes)
        parabola = -contract(step, smooth_net), contract(step, mass.multiply(step))
        line = _Line(groups, at.residuals, changes, *parabola)
        size = _line_search(line, descent=contract(step, net), skip=exact | at.done)
        size = jnp.where(at.done, 0, size)
        residuals = [x + size * change for x, change in zip(at.residuals, changes, strict=True)]
        stalled = ~any_of(jnp.abs(size * step) > _epsilon(step) * jnp.abs(at.qacc))
        done = at.done | exact | stalled
        return _Iterate(at.qacc + size * step, residuals, done, at.iterations + 1)

    def unfinished(at: _Iterate) -> Array:
        return jnp.any(~at.done & (at.iterations < _MAX_ITERATIONS))

    residuals = [group.multiply(warmstart) - group.rows.aref for group in groups]
    start = _Iterate(warmstart, residuals, jnp.zeros(warmstart.shape[-1], bool), jnp.int32(0))
    end = jax.lax.while_loop(unfinished, improve, start)
    return end.qacc, end.residuals


def _over(
    groups: Sequence[Group[Rows]], add: Callable[..., Sum], start: Sum, *tables: list[Array]
) -> Sum:
    """Applies `add` to the rows of each group in turn, with that group's entry in each table."""
    for i, group in enumerate(groups):
        start = reduce_rows(add, start, group.used, group.rows, *(x[i] for x in tables))
    return start


def _add_rows(
    system: tuple[Array, Solvable], rows: Rows, residual: Array
) -> tuple[Array, Solvable]:
    net, hessian = system
    return _add_force(net, rows, residual), _add_hessian(hessian, rows, residual)


def _add_force(net: Array, rows: Rows, residual: Array) -> Array:
    return net + rows.multiply_transpose(rows.force(residual))


def _add_hessian(hessian: Solvable, rows: Rows, residual: Array) -> Solvable:
    return rows.add_hessian(hessian, residual)


def _is_nonlinear(so_far: Array, rows: Rows, residual: Array, change: Array) -> Array:
    """Whether the whole step leads to other forces than it assumed. If not, it is at the minimum.

    For pyramidal cones that is when a row switches on or off. A tolerance on the gradient or the
    cost, as C has, would be out of float32's reach. NaN counts as linear, and so ends the loop.
    """
    (force, growth), reached = linearize(rows, residual, change), rows.force(residual + change)
    error: Array = jnp.abs(force + growth - reached)
    scale: Array = jnp.abs(residual) + jnp.abs(change)
    if scale.ndim == 3:  # A contact's axes are judged together.
        error, scale = total(error, 1), total(scale, 1)
    excess = error - _ROUNDINGS * _epsilon(scale) * rows.stiffness * scale
    return so_far | any_of(excess > 0)


class _Line(NamedTuple):
    """The cost along a step. The smooth part is a parabola with this slope and curvature."""

    groups: Sequence[Group[Rows]]
    residuals: list[Array]
    changes: list[Array]
    slope: Array
    curvature: Array

    def derivatives(self, size: Array) -> tuple[Array, Array]:
        def add(
            sums: tuple[Array, Array], rows: Rows, residual: Array, change: Array
        ) -> tuple[Array, Array]:
            force, growth = linearize(rows, residual + size * change, change)
            return sums[0] - _inner(force, change), sums[1] - _inner(growth, change)

        smooth = self.slope + size * self.curvature, self.curvature
        return _over(self.groups, add, smooth, self.residuals, self.changes)


class _Bracket(NamedTuple):
    size: Array
    low: Array
    high: Array
    done: Array
    steps: Array


def _line_search(line: _Line, descent: Array, skip: Array) -> Array:
    """The step size that minimises the cost: Newton's method in one dimension, within a bracket."""
    skip, flat = skip | ~(descent > 0), _SEARCH_TOLERANCE * descent

    def refine(at: _Bracket) -> _Bracket:
        first, second = line.derivatives(at.size)
        done = at.done | ~(jnp.abs(first) > flat)
        low, high = jnp.where(first < 0, at.size, at.low), jnp.where(first < 0, at.high, at.size)
        newton, bisection = at.size - first / second, (low + jnp.minimum(high, 3 * at.size)) / 2
        guess = jnp.where((low < newton) & (newton < high), newton, bisection)
        return _Bracket(jnp.where(done, at.size, guess), low, high, done, at.steps + 1)

    def unfinished(at: _Bracket) -> Array:
        return jnp.any(~at.done & (at.steps < _MAX_SEARCH_STEPS))

    ones = jnp.ones_like(descent)
    start = _Bracket(ones, jnp.zeros_like(ones), jnp.inf * ones, skip, jnp.int32(0))
    return jax.lax.while_loop(unfinished, refine, start).size


def _inner(a: Array, b: Array) -> Array:
    return total(contract(a, b, 1)) if a.ndim == 3 else contract(a, b)


def _epsilon(x: Array) -> float:
    return float(jnp.finfo(x.dtype).eps)
