"""MuJoCo's model of a constraint's softness, from `solref` and `solimp`."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import numpy_for
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.fields import Array


class Softness(NamedTuple):
    """aref = -damping * velocity - spring, and D = hardness / invweight."""

    damping: Array
    spring: Array
    hardness: Array  # d / (1 - d), of the impedance d.


def softness(
    m: Model,
    pos: Array,
    solref: Sequence[Array],
    solimp: Sequence[Array],
    norm: Array | None = None,
) -> Softness:
    """For rows that are violated by `pos`. Those that share an impedance give their `norm`."""
    xp = numpy_for(*solref, *solimp)
    d = impedance(jnp.abs(pos) if norm is None else norm, solimp)
    high = xp.clip(solimp[1], mujoco.mjMINIMP, mujoco.mjMAXIMP)
    first, second = solref  # Time constant and damping ratio, or both gains negated.
    is_safe = not m.disables(mujoco.mjtDisableBit.mjDSBL_REFSAFE)
    period = xp.maximum(first, 2 * m.opt.timestep) if is_safe else first
    standard = 1 / xp.maximum((high * period * second) ** 2, vec.TINY)
    stiffness = xp.where(first > 0, standard, -first / high**2)
    damping = xp.where(second > 0, 2 / xp.maximum(high * period, vec.TINY), -second / high)
    return Softness(damping, stiffness * d * pos, d / (1 - d))


def impedance(violation: Array, solimp: Sequence[Array]) -> Array:
    """How fully a constraint is enforced, from 0 to 1."""
    xp = numpy_for(*solimp)
    low, high, width, middle, power = solimp
    low, high, middle = (xp.clip(x, mujoco.mjMINIMP, mujoco.mjMAXIMP) for x in (low, high, middle))
    power = numpy_for(power).maximum(power, 1)
    # A known square is a product, and not a call of pow.
    exponent = 2 if isinstance(power, np.ndarray) and (power == 2).all() else power
    x = jnp.minimum(violation / xp.maximum(width, vec.TINY), 1)
    rising = middle * (x / middle) ** exponent
    falling = (1 - middle) * ((1 - x) / (1 - middle)) ** exponent
    curve = low + (high - low) * jnp.where(x < middle, rising, 1 - falling)
    return jnp.where(width <= vec.TINY, (low + high) / 2, curve)
