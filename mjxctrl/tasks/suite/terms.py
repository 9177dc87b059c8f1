"""Reward factors that several domains share. Each lies in [0, 1]."""

import math

import jax

from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance


def small_control(physics: Physics) -> jax.Array:
    """1 with the actuators idle, 0.8 with all of them at full effort."""
    idle = tolerance(physics.data.ctrl, margin=1, value_at_margin=0, sigmoid="quadratic")
    return (4 + idle.mean()) / 5


def ramp(value: jax.Array, goal: float) -> jax.Array:
    """Rises in a straight line from 0 at a `value` of 0 to 1 at `goal`."""
    return tolerance(value, (goal, math.inf), margin=goal, value_at_margin=0, sigmoid="linear")


def upright(cosine: jax.Array, enough: float) -> jax.Array:
    """Rises in a straight line from 0, upside down, to 1 where the tilt's cosine is `enough`."""
    return ramp(1 + cosine, 1 + enough)
