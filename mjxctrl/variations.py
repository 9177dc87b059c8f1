"""Random and scheduled values, as pure functions of a key. They combine with arithmetic.

Any parameter may be a number, an array, or another variation.
"""

from __future__ import annotations

import abc
import dataclasses
import operator
from collections import abc as abcs
from collections.abc import Callable
from typing import NamedTuple, TypeAlias, TypeVar, cast, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl import rotations
from mjxctrl.arguments import KeepsArguments
from mjxctrl.errors import UsageError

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
    "Rgb",
    "Rotated",
    "Sequence",
    "Uniform",
    "UniformDirection",
    "UniformInteger",
    "UniformQuaternion",
    "Variation",
]

_Operator: TypeAlias = "Callable[[Variation, Parameter], Variation]"
_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def _frozen(cls: _Class) -> _Class:
    """Without `==`, which parameters that are arrays could not answer."""
    return dataclasses.dataclass(frozen=True, eq=False)(cls)  # type: ignore[return-value]


class _Context(NamedTuple):
    value: jax.Array | None
    number: ArrayLike | None  # Of this draw.
    shape: tuple[int, ...]  # Of the independent draws to make.

    def varied(self, by: Variation) -> jax.Array:
        if self.value is None:
            raise UsageError(
                f"{type(by).__name__} changes a value, so call it as variation(key, value)."
            )
        return self.value

    def by_row(self) -> _Context:
        """For what makes a whole row from single numbers, such as a colour."""
        return self._replace(shape=self.shape[:-1])


def _operators(function: Callable[..., ArrayLike]) -> tuple[_Operator, _Operator]:
    return lambda a, b: Apply(function, a, b), lambda b, a: Apply(function, a, b)


class Variation(KeepsArguments, abc.ABC):
    """A distribution, a schedule, or a change to a value. `Apply` makes one of your own."""

    __array_ufunc__ = None  # Makes NumPy leave the arithmetic to this class.

    def __call__(
        self, key: jax.Array, value: ArrayLike | None = None, *, index: ArrayLike | None = None
    ) -> jax.Array:
        """One draw.

        Args:
          key: Decides the draw.
          value: What is being varied. Noise changes it, and a distribution draws each entry.
          index: The number of this draw, from 0, which a `Sequence` follows.
        """
        value = None if value is None else jnp.asarray(value)
        return self._draw(key, _Context(value, index, () if value is None else value.shape))

    @abc.abstractmethod
    def _draw(self, key: jax.Array, context: _Context) -> jax.Array: ...

    def _highest(self) -> float | None:
        """The most that it can give, if that is known."""
        return None

    def _lowest(self) -> float | None:
        """The least that it can give, if that is known."""
        return None

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv)
    __pow__, __rpow__ = _operators(operator.pow)

    def __neg__(self) -> Variation:
        return Apply(operator.neg, self)


Parameter: TypeAlias = Variation | ArrayLike | abcs.Sequence["Parameter"]


def evaluate(
    parameter: Parameter,
    key: jax.Array,
    value: ArrayLike | None = None,
    *,
    index: ArrayLike | None = None,
) -> jax.Array:
    """A variation, a constant, or a list of either, as an array."""
    return Constant(parameter)(key, value, index=index)


def lowest(parameter: Parameter) -> float | None:
    """The least that a variation or a constant can give, if that is known."""
    if isinstance(parameter, Variation):
        return parameter._lowest()
    return None if _is_random(parameter) else float(np.min(np.asarray(parameter)))


def highest(variation: Variation) -> float | None:
    """The most that it can give, if that is known."""
    return variation._highest()


def _evaluate(parameter: Parameter, key: jax.Array, context: _Context) -> jax.Array:
    if isinstance(parameter, Variation):
        return parameter._draw(key, context)
    if not _is_random(parameter):
        return jnp.asarray(parameter)
    return jnp.stack(
        jnp.broadcast_arrays(*_each(cast(list[Parameter], parameter), key, context.by_row())), -1
    )


def _each(
    parameters: abcs.Sequence[Parameter], key: jax.Array, context: _Context
) -> list[jax.Array]:
    return [_evaluate(x, jax.random.fold_in(key, i), context) for i, x in enumerate(parameters)]


def _is_random(parameter: Parameter) -> bool:
    return any(isinstance(x, Variation) for x in jax.tree.leaves(parameter))


def _require(
    variation: Variation, rule: str, holds: Callable[..., ArrayLike], *parameters: Parameter
) -> None:
    """Checks the parameters, where they are known."""
    leaves = jax.tree.leaves(parameters)
    if not any(isinstance(x, Variation | jax.core.Tracer) for x in leaves):
        arrays = [np.asarray(x, float) for x in parameters]
        if not (all(np.isfinite(x).all() for x in arrays) and np.all(holds(*arrays))):
            raise UsageError(f"{variation!r} needs finite parameters, with {rule}.")


class Apply(Variation):
    """`function(*parameters)`, such as `Apply(jnp.abs, Normal())`."""

    def __init__(self, function: Callable[..., ArrayLike], *parameters: Parameter):
        self.function, self.parameters = function, parameters

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        return jnp.asarray(self.function(*_each(self.parameters, key, context)))


@_frozen
class Constant(Variation):
    value: Parameter

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        return _evaluate(self.value, key, context)

    def _highest(self) -> float | None:
        return None if _is_random(self.value) else np.max(np.asarray(self.value))

    def _lowest(self) -> float | None:
        return lowest(self.value)


@_frozen
class _OneOf(Variation):
    values: abcs.Sequence[Parameter]

    def __post_init__(self) -> None:
        if not len(self.values):
            raise UsageError(f"{type(self).__name__} needs at least one value.")

    def _options(self, key: jax.Array, context: _Context) -> jax.Array:
        return jnp.stack(jnp.broadcast_arrays(*_each(self.values, key, context)))

    def _highest(self) -> float | None:
        return None if _is_random(self.values) else np.max(np.asarray(self.values))

    def _lowest(self) -> float | None:
        return lowest(self.values)


class Sequence(_OneOf):
    """Each of `values` in turn, and then from the start again."""

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        if context.number is None:
            raise UsageError("A Sequence needs the number of the draw: variation(key, index=i).")
        return self._options(key, context)[cast(int, context.number) % len(self.values)]


@_frozen
class Choice(_OneOf):
    """One of `values`, each as likely. A value may be a whole row, such as a colour."""

    shared: bool = dataclasses.field(default=False, kw_only=True)

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        own_key, key = jax.random.split(key)
        options = self._options(key, context._replace(shape=()))
        rows = context.shape[: max(len(context.shape) - (options.ndim - 1), 0)]
        return options[jax.random.randint(own_key, () if self.shared else rows, 0, len(options))]


@_frozen
class _Distribution(Variation):
    shared: bool = dataclasses.field(default=False, kw_only=True)
    """One draw for all the entries of a value, and not one for each."""

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        context = context._replace(shape=()) if self.shared else context
        own_key, key = jax.random.split(key)
        given = [getattr(self, field.name) for field in dataclasses.fields(self)[1:]]
        parameters = _each(given, key, context)
        shape = jnp.broadcast_shapes(context.shape, *(x.shape for x in parameters))
        return self._sample(own_key, shape, *parameters)

    @abc.abstractmethod
    def _sample(
        self, key: jax.Array, shape: tuple[int, ...], *parameters: jax.Array
    ) -> jax.Array: ...


@_frozen
class Uniform(_Distribution):
    low: Parameter = 0.0
    high: Parameter = 1.0

    def __post_init__(self) -> None:
        _require(self, "low <= high", operator.le, self.low, self.high)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *bounds: jax.Array) -> jax.Array:
        return jax.random.uniform(key, shape, float, *bounds)

    def _lowest(self) -> float | None:
        return lowest(self.low)


@_frozen
class UniformInteger(_Distribution):
    """From `low` up to, but not including, `high`."""

    low: Parameter
    high: Parameter

    def __post_init__(self) -> None:
        _require(self, "low < high", operator.lt, self.low, self.high)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *bounds: jax.Array) -> jax.Array:
        return jax.random.randint(key, shape, *bounds)

    def _highest(self) -> float | None:
        return None if _is_random(self.high) else np.max(np.asarray(self.high)) - 1

    def _lowest(self) -> float | None:
        return lowest(self.low)


@_frozen
class Normal(_Distribution):
    loc: Parameter = 0.0
    scale: Parameter = 1.0

    def __post_init__(self) -> None:
        _require(self, "scale >= 0", lambda _, scale: scale >= 0, self.loc, self.scale)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *parameters: jax.Array) -> jax.Array:
        loc, scale = parameters
        return loc + scale * jax.random.normal(key, shape)


@_frozen
class LogNormal(_Distribution):
    """The exponential of `Normal(mean, sigma)`."""

    mean: Parameter = 0.0
    sigma: Parameter = 1.0

    def __post_init__(self) -> None:
        _require(self, "sigma >= 0", lambda _, sigma: sigma >= 0, self.mean, self.sigma)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *parameters: jax.Array) -> jax.Array:
        mean, sigma = parameters
        return jnp.exp(mean + sigma * jax.random.normal(key, shape))


@_frozen
class Exponential(_Distribution):
    scale: Parameter = 1.0

    def __post_init__(self) -> None:
        _require(self, "scale >= 0", lambda scale: scale >= 0, self.scale)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *scale: jax.Array) -> jax.Array:
        return scale[0] * jax.random.exponential(key, shape)


@_frozen
class Poisson(_Distribution):
    rate: Parameter = 1.0

    def __post_init__(self) -> None:
        _require(self, "rate >= 0", lambda rate: rate >= 0, self.rate)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *rate: jax.Array) -> jax.Array:
        return jax.random.poisson(key, rate[0], shape)


@_frozen
class Bernoulli(_Distribution):
    """1 with this probability, and else 0."""

    probability: Parameter = 0.5

    def __post_init__(self) -> None:
        _require(self, "0 <= probability <= 1", lambda p: (p >= 0) & (p <= 1), self.probability)

    def _sample(self, key: jax.Array, shape: tuple[int, ...], *probability: jax.Array) -> jax.Array:
        return (jax.random.uniform(key, shape) < probability[0]).astype(int)


@_frozen
class Additive(Variation):
    """The value plus `noise`."""

    noise: Parameter

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        return context.varied(self) + _evaluate(self.noise, key, context)


@_frozen
class Multiplicative(Variation):
    """The value times `noise`."""

    noise: Parameter

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        return context.varied(self) * _evaluate(self.noise, key, context)


@_frozen
class UniformDirection(Variation):
    """A unit vector in three dimensions."""

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        return rotations.unit(jax.random.normal(key, (*context.by_row().shape, 3)))


@_frozen
class UniformQuaternion(Variation):
    """Any rotation, each as likely."""

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        return rotations.unit(jax.random.normal(key, (*context.by_row().shape, 4)))


@_frozen
class AxisAngle(Variation):
    """The quaternion of a turn by `angle`, in radians, about `axis`."""

    axis: Parameter
    angle: Parameter

    def __post_init__(self) -> None:
        _require(self, "an axis (x, y, z)", lambda x: x.shape[-1:] == (3,) and x.any(-1), self.axis)

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        (axis_key, angle_key), rows = jax.random.split(key), context.by_row()
        axis = _evaluate(self.axis, axis_key, context._replace(shape=(*rows.shape, 3)))
        angle = _evaluate(self.angle, angle_key, rows)
        return rotations.from_vector(rotations.unit(axis) * angle[..., None])


@_frozen
class Rotated(Variation):
    """The value, a quaternion or a vector, turned by `quaternion`."""

    quaternion: Parameter

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        value = context.varied(self)
        turn = _evaluate(self.quaternion, key, context._replace(shape=(*value.shape[:-1], 4)))
        return (rotations.multiply if value.shape[-1] == 4 else rotations.rotate)(turn, value)


@_frozen
class Rgb(Variation):
    """An `rgba` colour. Each parameter is from 0 to 1, as in `Hsv` and `Gray`."""

    red: Parameter
    green: Parameter
    blue: Parameter
    alpha: Parameter = 1.0

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        return _evaluate([self.red, self.green, self.blue, self.alpha], key, context)


@_frozen
class Hsv(Variation):
    hue: Parameter
    saturation: Parameter
    value: Parameter
    alpha: Parameter = 1.0

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        hsva = _evaluate([self.hue, self.saturation, self.value, self.alpha], key, context)
        hue, saturation, value, alpha = jnp.split(hsva, 4, -1)
        sector = (jnp.array([5, 3, 1]) + 6 * hue) % 6
        rgb = value * (1 - saturation * jnp.clip(jnp.minimum(sector, 4 - sector), 0, 1))
        return jnp.concatenate([rgb, alpha], -1)


@_frozen
class Gray(Variation):
    level: Parameter
    alpha: Parameter = 1.0

    def _draw(self, key: jax.Array, context: _Context) -> jax.Array:
        return _evaluate([self.level, self.alpha], key, context)[..., np.array([0, 0, 0, 1])]
