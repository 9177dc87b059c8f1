"""Numbers, drawn afresh each time or taken in turn."""

import abc
import dataclasses
import operator
from collections import abc as abcs
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.variations.base import (
    Context,
    Parameter,
    Variation,
    draw_each,
    frozen,
    is_random,
    lowest,
    require,
)


@frozen
class _OneOf(Variation):
    values: abcs.Sequence[Parameter]

    def __post_init__(self) -> None:
        if not len(self.values):
            raise UsageError(f"{type(self).__name__} needs at least one value.")

    def _options(self, key: jax.Array, context: Context) -> jax.Array:
        return jnp.stack(jnp.broadcast_arrays(*draw_each(self.values, key, context)))

    def _highest(self) -> float | None:
        return None if is_random(self.values) else np.max(np.asarray(self.values))

    def _lowest(self) -> float | None:
        return lowest(self.values)


class Sequence(_OneOf):
    """Each of `values` in turn, and then from the start again."""

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        if context.number is None:
            raise UsageError("A Sequence needs the number of the draw: variation(key, index=i).")
        return self._options(key, context)[cast(int, context.number) % len(self.values)]


@frozen
class Choice(_OneOf):
    """One of `values`, each as likely. A value may be a whole row, such as a colour."""

    shared: bool = dataclasses.field(default=False, kw_only=True)

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        own_key, key = jax.random.split(key)
        options = self._options(key, context._replace(shape=()))
        rows = context.shape[: max(len(context.shape) - (options.ndim - 1), 0)]
        return options[jax.random.randint(own_key, () if self.shared else rows, 0, len(options))]


@frozen
class _Distribution(Variation):
    shared: bool = dataclasses.field(default=False, kw_only=True)
    """One draw for all the entries of a value, and not one for each."""

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        context = context._replace(shape=()) if self.shared else context
        own_key, key = jax.random.split(key)
        given = [getattr(self, field.name) for field in dataclasses.fields(self)[1:]]
        parameters = draw_each(given, key, context)
        shape = jnp.broadcast_shapes(context.shape, *(x.shape for x in parameters))
        return self._sample(own_key, shape, *parameters)

    @abc.abstractmethod
    def _sample(
        self, key: jax.Array, shape: tuple[int, ...], *parameters: jax.Array
    ) -> jax.Array: ...


@frozen
class Uniform(_Distribution):
    low: Parameter = 0.0
    high: Parameter = 1.0

    def __post_init__(self) -> None:
        require(self, "low <= high", operator.le, self.low, self.high)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *bounds: jax.Array) -> jax.Array:
        return jax.random.uniform(key, shape, float, *bounds)

    def _lowest(self) -> float | None:
        return lowest(self.low)


@frozen
class UniformInteger(_Distribution):
    """From `low` up to, but not including, `high`."""

    low: Parameter
    high: Parameter

    def __post_init__(self) -> None:
        require(self, "low < high", operator.lt, self.low, self.high)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *bounds: jax.Array) -> jax.Array:
        return jax.random.randint(key, shape, *bounds)

    def _highest(self) -> float | None:
        return None if is_random(self.high) else np.max(np.asarray(self.high)) - 1

    def _lowest(self) -> float | None:
        return lowest(self.low)


@frozen
class Normal(_Distribution):
    loc: Parameter = 0.0
    scale: Parameter = 1.0

    def __post_init__(self) -> None:
        require(self, "scale >= 0", lambda _, scale: scale >= 0, self.loc, self.scale)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *parameters: jax.Array) -> jax.Array:
        loc, scale = parameters
        return loc + scale * jax.random.normal(key, shape)


@frozen
class LogNormal(_Distribution):
    """The exponential of `Normal(mean, sigma)`."""

    mean: Parameter = 0.0
    sigma: Parameter = 1.0

    def __post_init__(self) -> None:
        require(self, "sigma >= 0", lambda _, sigma: sigma >= 0, self.mean, self.sigma)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *parameters: jax.Array) -> jax.Array:
        mean, sigma = parameters
        return jnp.exp(mean + sigma * jax.random.normal(key, shape))


@frozen
class Exponential(_Distribution):
    scale: Parameter = 1.0

    def __post_init__(self) -> None:
        require(self, "scale >= 0", lambda scale: scale >= 0, self.scale)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *scale: jax.Array) -> jax.Array:
        return scale[0] * jax.random.exponential(key, shape)


@frozen
class Poisson(_Distribution):
    rate: Parameter = 1.0

    def __post_init__(self) -> None:
        require(self, "rate >= 0", lambda rate: rate >= 0, self.rate)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *rate: jax.Array) -> jax.Array:
        return jax.random.poisson(key, rate[0], shape)


@frozen
class Bernoulli(_Distribution):
    """1 with this probability, and else 0."""

    probability: Parameter = 0.5

    def __post_init__(self) -> None:
        require(self, "0 <= probability <= 1", lambda p: (p >= 0) & (p <= 1), self.probability)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *probability: jax.Array) -> jax.Array:
        return (jax.random.uniform(key, shape) < probability[0]).astype(int)
