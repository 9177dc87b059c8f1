"""Random and scheduled values, as pure functions of a key. They combine with arithmetic.

Any parameter may be a number, an array, or another variation.
"""

from mjxctrl.variations.base import Apply, Constant, Variation
from mjxctrl.variations.colours import Gray, Hsv, Rgb
from mjxctrl.variations.distributions import (
    Bernoulli,
    Choice,
    Exponential,
    LogNormal,
    Normal,
    Poisson,
    Sequence,
    Uniform,
    UniformInteger,
)
from mjxctrl.variations.noise import Additive, Multiplicative, RandomWalk
from mjxctrl.variations.turns import AxisAngle, Rotated, UniformDirection, UniformQuaternion

__all__ = [
    "Additive",
    "Apply",
    "AxisAngle",
    "Bernoulli",
    "Choice",
    "Constant",
    "Exponential",
    "Gray",
    "Hsv",
    "LogNormal",
    "Multiplicative",
    "Normal",
    "Poisson",
    "RandomWalk",
    "Rgb",
    "Rotated",
    "Sequence",
    "Uniform",
    "UniformDirection",
    "UniformInteger",
    "UniformQuaternion",
    "Variation",
]
