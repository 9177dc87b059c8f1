"""Changes to a value, and noise that remembers its earlier draws."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mjxctrl.errors import check_switches
from mjxctrl.variations.base import (
    Context,
    Parameter,
    Variation,
    draw_each,
    draw_from,
    frozen,
    require,
)


@frozen
class _Noise(Variation):
    noise: Parameter
    cumulative: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        check_switches(cumulative=self.cumulative)

    def _remembers(self) -> bool:
        return self.cumulative or super()._remembers()

    def _apply(
        self,
        combine: Callable[[ArrayLike, ArrayLike], jax.Array],
        neutral: int,
        key: jax.Array,
        context: Context,
    ) -> jax.Array:
        noise = draw_from(self.noise, key, context)
        if self.cumulative:
            noise = context.carry(self, functools.partial(combine, noise), neutral)
        return combine(context.varied(self), noise)


@frozen
class Additive(_Noise):
    """The value plus `noise`. If it is `cumulative`, plus that of all earlier draws too."""

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        return self._apply(jnp.add, 0, key, context)


@frozen
class Multiplicative(_Noise):
    """The value times `noise`. If it is `cumulative`, times that of all earlier draws too."""

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        return self._apply(jnp.multiply, 1, key, context)


@frozen
class RandomWalk(Variation):
    """Noise that drifts and is drawn back towards 0, where it starts (Ornstein-Uhlenbeck).

    Attributes:
      scale: Its standard deviation in the long run.
      timescale: The number of draws in which it forgets all but 1/e of its value. 0 is white noise.
      shared: One walk for all the entries of a value, and not one for each.
    """

    scale: Parameter = 0.1
    timescale: Parameter = 10.0
    shared: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        rule = "scale >= 0 and timescale >= 0"
        require(self, rule, lambda x, y: (x >= 0) & (y >= 0), self.scale, self.timescale)

    def _remembers(self) -> bool:
        return True

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        context = context._replace(shape=()) if self.shared else context
        own_key, key = jax.random.split(key)
        scale, timescale = draw_each([self.scale, self.timescale], key, context)
        shape = jnp.broadcast_shapes(context.shape, scale.shape, timescale.shape)
        kept = jnp.exp(-1 / timescale)
        change = scale * jnp.sqrt(1 - kept**2) * jax.random.normal(own_key, shape)
        return context.carry(self, lambda before: kept * before + change, 0)
