"""`Variation`, and how one draws its parameters."""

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

from mjxctrl.arguments import KeepsArguments
from mjxctrl.errors import UsageError

_Operator: TypeAlias = "Callable[[Variation, Parameter], Variation]"
_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: _Class) -> _Class:
    """Without `==`, which parameters that are arrays could not answer."""
    return dataclasses.dataclass(frozen=True, eq=False)(cls)  # type: ignore[return-value]


Memory: TypeAlias = tuple[jax.Array, ...]
"""What a variation has kept from its earlier draws: an array for each part that remembers."""


class Context(NamedTuple):
    value: jax.Array | None
    number: ArrayLike | None  # Of this draw.
    shape: tuple[int, ...]  # Of the independent draws to make.
    before: Memory = ()  # Empty, or to be ignored, in the first draw.
    after: list[jax.Array] | None = None  # It is filled while drawing, if the caller keeps it.

    def carry(
        self, by: Variation, update: Callable[[ArrayLike], jax.Array], start: ArrayLike
    ) -> jax.Array:
        """Updates what this part of a variation remembers, and returns that."""
        if self.after is None:
            raise UsageError(
                f"This {type(by).__name__} remembers its earlier draws. Use it in vary or as a "
                f"corruptor, or call its step(key, memory)."
            )
        if self.before:
            is_first = self.number is not None and self.number == 0
            start = jnp.where(is_first, start, self.before[len(self.after)])
        self.after.append(update(start))
        return self.after[-1]

    def varied(self, by: Variation) -> jax.Array:
        if self.value is None:
            raise UsageError(
                f"{type(by).__name__} changes a value, so call it as variation(key, value)."
            )
        return self.value

    def by_row(self) -> Context:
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
        return self._draw(key, Context(value, index, () if value is None else value.shape))

    def step(
        self,
        key: jax.Array,
        memory: Memory = (),
        value: ArrayLike | None = None,
        *,
        index: ArrayLike | None = None,
    ) -> tuple[jax.Array, Memory]:
        """A draw that follows earlier ones, and the memory to give to the next.

        The other arguments are those of a call. With no memory, or at index 0, it starts afresh.
        """
        value, after = None if value is None else jnp.asarray(value), list[jax.Array]()
        shape = () if value is None else value.shape
        return self._draw(key, Context(value, index, shape, memory, after)), tuple(after)

    @abc.abstractmethod
    def _draw(self, key: jax.Array, context: Context) -> jax.Array: ...

    def _remembers(self) -> bool:
        return any(remembers(x) for x in jax.tree.leaves(list(vars(self).values())))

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
    return None if is_random(parameter) else float(np.min(np.asarray(parameter)))


def remembers(candidate: object) -> bool:
    """Whether it is a variation whose draws depend on earlier ones."""
    return isinstance(candidate, Variation) and candidate._remembers()


def highest(variation: Variation) -> float | None:
    """The most that it can give, if that is known."""
    return variation._highest()


def draw_from(parameter: Parameter, key: jax.Array, context: Context) -> jax.Array:
    if isinstance(parameter, Variation):
        return parameter._draw(key, context)
    if not is_random(parameter):
        return jnp.asarray(parameter)
    return jnp.stack(
        jnp.broadcast_arrays(*draw_each(cast(list[Parameter], parameter), key, context.by_row())),
        -1,
    )


def draw_each(
    parameters: abcs.Sequence[Parameter], key: jax.Array, context: Context
) -> list[jax.Array]:
    return [draw_from(x, jax.random.fold_in(key, i), context) for i, x in enumerate(parameters)]


def is_random(parameter: Parameter) -> bool:
    return any(isinstance(x, Variation) for x in jax.tree.leaves(parameter))


def require(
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

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        return jnp.asarray(self.function(*draw_each(self.parameters, key, context)))


@frozen
class Constant(Variation):
    value: Parameter

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        return draw_from(self.value, key, context)

    def _highest(self) -> float | None:
        return None if is_random(self.value) else np.max(np.asarray(self.value))

    def _lowest(self) -> float | None:
        return lowest(self.value)
