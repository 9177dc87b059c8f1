"""What the solver needs of a group of constraint rows, and MuJoCo's model of their softness."""

from typing import Protocol

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.types import Array, Model, numpy_for


class Rows(Protocol):
    """Rows with a Jacobian J, whose force is a function of the residual J qacc - aref."""

    @property
    def aref(self) -> Array:
        """(rows, L), or (slots, axes, L) for contacts."""

    @property
    def stiffness(self) -> Array:
        """Force a unit of residual, in magnitude: (rows, L) or (slots, L)."""

    def project(self, x: Array) -> Array:
        """J x."""

    def force(self, residual: Array) -> Array:
        """Minus the gradient of the rows' convex cost."""

    def add_to_newton_system(
        self, residual: Array, force: Array, hessian: Array
    ) -> tuple[Array, Array]:
        """Adds the rows' joint-space force, (nv, L), and their cost's Hessian, (nv, nv, L)."""


def respond(rows: Rows, residual: Array, change: Array) -> tuple[Array, Array]:
    """The force at `residual`, and its rate of change along `change`."""
    return jax.jvp(rows.force, (residual,), (change,))


def soften(
    m: Model, pos: Array, solref: list[Array], solimp: list[Array]
) -> tuple[Array, Array, Array]:
    """For rows violated by `pos`: aref = -damping * velocity - spring, D = hardness / invweight.

    Returns:
      damping, spring, hardness.
    """
    xp = numpy_for(*solref, *solimp)
    low, high, width, middle, power = solimp
    low, high, middle = (xp.clip(x, mujoco.mjMINIMP, mujoco.mjMAXIMP) for x in (low, high, middle))
    power = numpy_for(power).maximum(power, 1)
    if isinstance(power, np.ndarray) and (power == 2).all():
        power = 2  # A product, and not a call of pow.
    x = jnp.minimum(jnp.abs(pos) / xp.maximum(width, vec.TINY), 1)
    rising, falling = (
        middle * (x / middle) ** power,
        (1 - middle) * ((1 - x) / (1 - middle)) ** power,
    )
    impedance = low + (high - low) * jnp.where(x < middle, rising, 1 - falling)
    impedance = jnp.where(width <= vec.TINY, (low + high) / 2, impedance)

    first, second = solref  # Time constant and damping ratio, or both gains negated.
    period = first if m.disables("REFSAFE") else xp.maximum(first, 2 * m.opt.timestep)
    standard = 1 / xp.maximum((high * period * second) ** 2, vec.TINY)
    stiffness = xp.where(first > 0, standard, -first / high**2)
    damping = xp.where(second > 0, 2 / xp.maximum(high * period, vec.TINY), -second / high)
    return damping, stiffness * impedance * pos, impedance / (1 - impedance)
