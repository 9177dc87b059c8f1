"""Stands in for `dm_control.utils.rewards`."""

import numpy as np
from numpy.typing import ArrayLike

from mjxctrl.rewards import tolerance_in

__all__ = ["tolerance"]


def tolerance(
    x: ArrayLike,
    bounds: tuple[float, float] = (0.0, 0.0),
    margin: float = 0.0,
    sigmoid: str = "gaussian",
    value_at_margin: float = 0.1,
) -> float | np.ndarray:
    """`mjxctrl.rewards.tolerance` in NumPy's float64. A number gives a float."""
    value_at_margin = value_at_margin if np.any(margin) else 0.1  # Unused, and so not checked.
    with np.errstate(invalid="ignore", over="ignore"):  # An infinite bound, or a distant x.
        value = np.asarray(
            tolerance_in(np, np.asarray(x), bounds, margin, sigmoid, value_at_margin)
        )
    return float(value) if np.isscalar(x) else value
