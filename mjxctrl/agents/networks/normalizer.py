"""Running statistics of the observations."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.agents import devices
from mjxctrl.agents.algorithms.experience import PixelObservation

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


class PixelNormalizer(NamedTuple):
    """Gives pixels as floats, less the mean image, and all on one scale.

    Most of an image is often a background that never changes. Left in, it swamps what moves.
    """

    features: Normalizer
    pixels: Normalizer  # Of one frame, from 0 to 1.

    @classmethod
    def identity(cls, size: int, frame: tuple[int, ...]) -> "PixelNormalizer":
        return cls(Normalizer.identity(size), Normalizer.identity(math.prod(frame)))

    def __call__(self, observation: PixelObservation) -> PixelObservation:
        """Only divides pixels by 255 until it has seen some data."""
        seen, mean, variance = self.pixels
        gain = jnp.where(seen > 0, jax.lax.rsqrt(variance.mean() + _LEAST_PIXEL_VARIANCE), 1)
        centred = observation.pixels.astype(float) / 255 - mean.reshape(
            observation.pixels.shape[-3:]
        )
        return PixelObservation(self.features(observation.features), gain * centred)

    def update(self, observations: PixelObservation) -> "PixelNormalizer":
        features = (
            self.features.update(observations.features)
            if observations.features.size
            else self.features
        )
        newest = observations.pixels[..., -1, :, :, :].astype(float) / 255
        return PixelNormalizer(features, self.pixels.update(newest))


AnyNormalizer = Any
"""A `PixelNormalizer` in an environment with pixels, and a `Normalizer` in any other."""
