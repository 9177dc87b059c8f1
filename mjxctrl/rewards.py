"""Soft indicator functions from which the tasks build their rewards."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl.errors import UsageError, unknown

__all__ = ["tolerance"]

# Each maps a distance x >= 0, in margins, to a value that is 1 at x = 0 and v at x = 1.
_SIGMOIDS: dict[str, Callable[[jax.Array, float], jax.Array]] = {
    "gaussian": lambda x, v: jnp.exp(math.log(v) * x**2),
    "hyperbolic": lambda x, v: 2 * jnp.exp(-jnp.logaddexp(a := math.acosh(1 / v) * x, -a)),
    "long_tail": lambda x, v: 1 / (1 + (1 / v - 1) * x**2),
    "reciprocal": lambda x, v: 1 / (1 + (1 / v - 1) * x),
    "tanh_squared": lambda x, v: 1 - jnp.tanh(math.atanh(math.sqrt(1 - v)) * x) ** 2,
    "cosine": lambda x, v: (1 + jnp.cos(jnp.minimum(math.acos(2 * v - 1) * x, math.pi))) / 2,
    "linear": lambda x, v: jnp.maximum(1 - (1 - v) * x, 0),
    "quadratic": lambda x, v: jnp.maximum(1 - (1 - v) * x**2, 0),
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
    lower, upper = bounds
    _check(lower, upper, margin, sigmoid, value_at_margin)
    x = jnp.asarray(x, float)
    distance = jnp.where(x < lower, lower - x, x - upper)
    inside, soft = (lower <= x) & (x <= upper), jnp.greater(margin, 0)
    margins = jnp.where(inside, 0, distance) / jnp.where(soft, margin, 1)
    return jnp.where(inside, 1, jnp.where(soft, _SIGMOIDS[sigmoid](margins, value_at_margin), 0))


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
