"""What the solver needs of a group of constraint rows."""

import dataclasses
from typing import Generic, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.linalg import Solvable
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.loops import map_rows


class Rows(Protocol):
    """A pytree of rows with a Jacobian J. Their force is a function of the residual J qacc - aref.

    The first axis of every leaf runs over the rows, or for contacts over the slots.
    """

    @property
    def aref(self) -> Array:
        """(rows, L), or (slots, axes, L) for contacts."""

    @property
    def stiffness(self) -> Array:
        """MuJoCo's D, the force a unit of residual: (rows, L) or (slots, L)."""

    def multiply(self, x: Array) -> Array:
        """J x."""

    def multiply_transpose(self, force: Array) -> Array:
        """Jᵀ f, (nv, L)."""

    def force(self, residual: Array) -> Array:
        """Minus the gradient of the rows' convex cost."""

    def add_hessian(self, hessian: Solvable, residual: Array) -> Solvable:
        """Adds that cost's Hessian in joint space, -Jᵀ (∂force/∂residual) J."""


Kind = TypeVar("Kind", bound=Rows, covariant=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Group(Generic[Kind]):
    rows: Kind
    used: Array | None = None  # If given, no lane has more rows than these in use.

    @property
    def rows_in_use(self) -> Array:
        return np.array(len(self.rows.aref)) if self.used is None else self.used

    def multiply(self, x: Array) -> Array:
        return map_rows(lambda rows: rows.multiply(x), self.used, self.rows)


def bounded(force: Array, low: Array, high: Array) -> Array:
    """`jnp.clip`, but with no slope at a bound."""
    return jnp.where(force <= low, low, jnp.where(force >= high, high, force))


def linearize(rows: Rows, residual: Array, change: Array) -> tuple[Array, Array]:
    """The force at `residual`, and its derivative along `change`."""
    return jax.jvp(rows.force, (residual,), (change,))


def slope(rows: Rows, residual: Array) -> Array:
    """∂force/∂residual, for rows that do not affect one another."""
    return linearize(rows, residual, jnp.ones_like(residual))[1]
