"""Soft indicator functions from which the tasks build their rewards."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl.errors import UsageError, unknown

__all__ = ["tolerance"]

# Each maps a distance x >= 0, in margins, to a value that is 1 at x = 0 and v at x = 1.
# `xp` is NumPy or JAX's version of it.
_SIGMOIDS: dict[str, Callable[[ModuleType, ArrayLike, float], ArrayLike]] = {
    "gaussian": lambda xp, x, v: xp.exp(math.log(v) * x**2),
    "hyperbolic": lambda xp, x, v: 2 * xp.exp(-xp.logaddexp(a := math.acosh(1 / v) * x, -a)),
    "long_tail": lambda xp, x, v: 1 / (1 + (1 / v - 1) * x**2),
    "reciprocal": lambda xp, x, v: 1 / (1 + (1 / v - 1) * x),
    "tanh_squared": lambda xp, x, v: 1 - xp.tanh(math.atanh(math.sqrt(1 - v)) * x) ** 2,
    "cosine": lambda xp, x, v: (1 + xp.cos(xp.minimum(math.acos(2 * v - 1) * x, math.pi))) / 2,
    "linear": lambda xp, x, v: xp.maximum(1 - (1 - v) * x, 0),
    "quadratic": lambda xp, x, v: xp.maximum(1 - (1 - v) * x**2, 0),
}
_REACH_ZERO = ("cosine", "linear", "quadratic")


def tolerance(
    x: ArrayLike,
    bounds: tuple[ArrayLike, ArrayLike] = (0.0, 0.0),
    margin: ArrayLike = 0.0,
    sigmoid: str = "gaussian",
    value_at_margin: float = 0.1,
) -> jax.Array:
    """1 where `x` is within `bounds`, falling towards 0 outside them.

    Args:
      x: The quantity to judge, of any shape.
      bounds: The inclusive lower and upper bound. They may be infinite, and may be traced.
      margin: The distance from the bounds at which the result is `value_at_margin`. With 0 the
        result drops to 0 at once. May be traced.
      sigmoid: The shape of the fall: "gaussian", "hyperbolic", "long_tail", "reciprocal" or
        "tanh_squared", which never reach 0, or "cosine", "linear" or "quadratic", which do.
      value_at_margin: Between 0 and 1; 0 itself only for a sigmoid that reaches it.
    """
    return cast(jax.Array, tolerance_in(jnp, x, bounds, margin, sigmoid, value_at_margin))


def tolerance_in(
    xp: ModuleType,
    x: ArrayLike,
    bounds: tuple[ArrayLike, ArrayLike],
    margin: ArrayLike,
    sigmoid: str,
    value_at_margin: float,
) -> ArrayLike:
    lower, upper = bounds
    _check(lower, upper, margin, sigmoid, value_at_margin)
    value = xp.asarray(x, float)
    distance = xp.where(value < lower, lower - value, value - upper)
    inside, soft = (lower <= value) & (value <= upper), xp.greater(margin, 0)
    margins = xp.where(inside, 0, distance) / xp.where(soft, margin, 1)
    fallen = _SIGMOIDS[sigmoid](xp, margins, value_at_margin)
    return xp.where(inside, 1, xp.where(soft, fallen, 0))


def _check(
    lower: ArrayLike, upper: ArrayLike, margin: ArrayLike, sigmoid: str, at_margin: float
) -> None:
    if sigmoid not in _SIGMOIDS:
        raise unknown("sigmoid", sigmoid, _SIGMOIDS)
    if not (0 < at_margin < 1 or (at_margin == 0 and sigmoid in _REACH_ZERO)):
        raise UsageError(
            f"value_at_margin must lie between 0 and 1, and may be 0 only for the sigmoids "
            f"{', '.join(_REACH_ZERO)}; got {at_margin} for {sigmoid}."
        )
    if _known_to_exceed(lower, upper):
        raise UsageError(f"bounds must be (lower, upper) with lower <= upper; got {lower, upper}.")
    if _known_to_exceed(0, margin):
        raise UsageError(f"margin must be 0 or more; got {margin}.")


def _known_to_exceed(a: ArrayLike, b: ArrayLike) -> bool:
    if isinstance(a, jax.core.Tracer) or isinstance(b, jax.core.Tracer):
        return False
    return bool(np.any(np.asarray(a) > np.asarray(b)))
