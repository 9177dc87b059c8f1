"""The types of the agents' settings, each with its range, and the check of a value against one."""

import functools
import typing
from typing import Annotated

import jax
import numpy as np
import pydantic
from pydantic.fields import FieldInfo

from mjxctrl.errors import UsageError

_MOST = 2**31 - 1

Setting = bool | int | float | tuple[int, ...]


def whole(least: int, most: int = _MOST) -> FieldInfo:
    return _field(f"be a whole number from {least} to {most}", ge=least, le=most)


def real(least: float, most: float = _MOST) -> FieldInfo:
    return _field(f"be a number from {least} to {most}", ge=least, le=most)


def _field(rule: str, **constraints: float) -> FieldInfo:
    return typing.cast(FieldInfo, pydantic.Field(description=rule, **constraints))  # type: ignore[call-overload]


Switch = Annotated[bool, _field("be true or false", strict=True)]
Count = Annotated[int, whole(1)]
CountOrZero = Annotated[int, whole(0)]
Number = Annotated[float, real(-_MOST)]
NonNegative = Annotated[float, real(0)]
Fraction = Annotated[float, real(0, 1)]
Widths = Annotated[
    tuple[Count, ...],
    _field("list the widths of 1 to 100 layers, as [256, 256] does", min_length=1, max_length=100),
]
Strides = Annotated[
    tuple[Annotated[int, whole(1, 3)], ...],
    _field("list 1 to 20 strides of 1 to 3, as [2, 1] does", min_length=1, max_length=20),
]


def checked(owner: type, name: str, value: object) -> Setting:
    """The value, in the type of that field of the dataclass `owner`."""
    hint = _hints(owner)[name]
    plain = jax.tree.map(lambda x: np.asarray(x).tolist(), value)  # NumPy's and JAX's numbers.
    try:
        return typing.cast(Setting, pydantic.TypeAdapter(hint).validate_python(plain))
    except pydantic.ValidationError:
        rule = typing.get_args(hint)[1].description
        raise UsageError(f"{name} must {rule}; got {value!r}.") from None


_hints = functools.cache(functools.partial(typing.get_type_hints, include_extras=True))
