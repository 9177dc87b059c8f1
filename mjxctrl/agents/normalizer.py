"""Running statistics of the observations."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.agents import devices

_LEAST_VARIANCE = 1e-4
_MOST_DEVIATIONS = 10


class Normalizer(NamedTuple):
    seen: jax.Array
    mean: jax.Array
    variance: jax.Array

    @classmethod
    def identity(cls, size: int) -> "Normalizer":
        return cls(jnp.zeros(()), jnp.zeros(size), jnp.ones(size))

    def __call__(self, observation: jax.Array) -> jax.Array:
        """Changes nothing until it has seen some data."""
        scaled = (observation - self.mean) * jax.lax.rsqrt(self.variance + _LEAST_VARIANCE)
        clipped = jnp.clip(scaled, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return jnp.where(self.seen > 0, clipped, observation)

    def update(self, observations: jax.Array) -> "Normalizer":
        """Takes in every device's observations, (..., size)."""
        rows = observations.reshape(-1, len(self.mean))
        mean = devices.average(rows.mean(0))
        variance = devices.average(jnp.square(rows - mean).mean(0))
        added = len(rows) * jax.lax.axis_size(devices.AXIS)
        new, shift = added / (self.seen + added), mean - self.mean
        variance = (1 - new) * self.variance + new * variance + new * (1 - new) * shift**2
        return Normalizer(self.seen + added, self.mean + new * shift, variance)
