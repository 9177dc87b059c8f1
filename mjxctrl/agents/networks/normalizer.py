"""Running statistics of the observations."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.agents import devices
from mjxctrl.agents.algorithms.experience import Sight

_LEAST_VARIANCE = 1e-4
_LEAST_PIXEL_VARIANCE = 1e-3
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


class SightNormalizer(NamedTuple):
    """Gives pixels as floats, less the mean image, and all on one scale.

    Most of an image is often a background that never changes. Left in, it swamps what moves.
    """

    features: Normalizer
    pixels: Normalizer  # Of one frame, from 0 to 1.

    @classmethod
    def identity(cls, size: int, frame: tuple[int, ...]) -> "SightNormalizer":
        return cls(Normalizer.identity(size), Normalizer.identity(math.prod(frame)))

    def __call__(self, sight: Sight) -> Sight:
        """Only divides pixels by 255 until it has seen some data."""
        seen, mean, variance = self.pixels
        gain = jnp.where(seen > 0, jax.lax.rsqrt(variance.mean() + _LEAST_PIXEL_VARIANCE), 1)
        centred = sight.pixels.astype(float) / 255 - mean.reshape(sight.pixels.shape[-3:])
        return Sight(self.features(sight.features), gain * centred)

    def update(self, sights: Sight) -> "SightNormalizer":
        features = self.features.update(sights.features) if sights.features.size else self.features
        newest = sights.pixels[..., -1, :, :, :].astype(float) / 255
        return SightNormalizer(features, self.pixels.update(newest))


AnyNormalizer = Any
"""A `SightNormalizer` in an environment with pixels, and a `Normalizer` in any other."""
