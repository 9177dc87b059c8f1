"""Stands in for `dm_control.utils`, in NumPy and in float64."""

from mjxctrl.utils import rewards, transformations

__all__ = ["rewards", "transformations"]
