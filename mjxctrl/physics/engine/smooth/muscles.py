"""MuJoCo's muscle model, for the actuators with these `ids`."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import numpy_for
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.fields import Array


def activation_rate(m: Model, ids: np.ndarray, ctrl: Array, act: Array) -> Array:
    """A muscle that is active already is slower to contract further, and quicker to relax."""
    rising, falling, smoothing = vec.parts(m.actuator_dynprm[ids, :3])
    excess, pace = jnp.clip(ctrl, 0, 1) - act, 0.5 + 1.5 * jnp.clip(act, 0, 1)
    x = jnp.clip(_ratio(excess, smoothing) + 0.5, 0, 1)
    blend = jnp.where(smoothing < vec.TINY, excess > 0, x**3 * (10 - 15 * x + 6 * x**2))
    return _ratio(excess, blend * rising * pace + (1 - blend) * falling / pace)


def active_force(m: Model, ids: np.ndarray, length: Array, velocity: Array) -> Array:
    """At full activation: the peak force, times the force-length and force-velocity curves."""
    parameters = m.actuator_gainprm[ids]
    peak, optimal, x = _normalised(m, ids, parameters, length)
    shortest, longest, fastest, _, most = vec.parts(parameters[:, 4:9])

    # A bump of four parabolas, from 0 at either end to 1 at the optimal length.
    distance = jnp.where(x <= 1, _ratio(1 - x, 1 - shortest), _ratio(x - 1, longest - 1))
    distance = jnp.minimum(distance, 1)
    by_length = jnp.where(distance < 0.5, 1 - 2 * distance**2, 2 * (1 - distance) ** 2)

    v = _ratio(velocity, optimal * fastest)
    lengthening = most - _ratio(jnp.where(v < most - 1, most - 1 - v, 0) ** 2, most - 1)
    by_velocity = jnp.where(v <= 0, jnp.where(v > -1, 1 + v, 0) ** 2, lengthening)
    return -peak * by_length * by_velocity


def passive_force(m: Model, ids: np.ndarray, length: Array) -> Array:
    """A parabola from the optimal length to halfway to the longest, and then a straight line."""
    parameters = m.actuator_biasprm[ids]
    peak, _, x = _normalised(m, ids, parameters, length)
    stretch = jnp.maximum(_ratio(x - 1, (parameters[:, 5] - 1) / 2), 0)
    return -peak * parameters[:, 7] * jnp.where(stretch < 1, stretch**2 / 2, stretch - 0.5)


def _normalised(
    m: Model, ids: np.ndarray, parameters: Array, length: Array
) -> tuple[Array, Array, Array]:
    """The peak force, the optimal length, and `length` in units of that."""
    low, high, force, scale = vec.parts(parameters[:, :4])
    start, end = vec.parts(m.actuator_lengthrange[ids])
    automatic = _ratio(scale, m.actuator_acc0[ids])
    optimal = _ratio(end - start, high - low)
    peak = numpy_for(force, automatic).where(force < 0, automatic, force)
    return peak, optimal, low + _ratio(length - start, optimal)


def _ratio(a: Array, b: Array) -> Array:
    return a / numpy_for(b).maximum(b, vec.TINY)
