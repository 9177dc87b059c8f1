"""`physics.bind(element)`: the model and data fields of some elements, as attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

import jax
import numpy as np

from mjxctrl.errors import UnknownFieldError, UsageError, unknown
from mjxctrl.physics.model.index import Selection
from mjxctrl.physics.views.named import Field, Values

Owner = TypeVar("Owner")


class Bound:
    _selection: Selection

    def __dir__(self) -> list[str]:
        return sorted(self._selection.fields)

    def __repr__(self) -> str:
        return f"Binding({self._selection.kind} {self._selection.names!r})"

    def _field_name(self, attribute: str) -> str:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        if attribute not in (fields := self._selection.fields):
            kind = f"field of a {self._selection.kind}"
            raise UnknownFieldError(str(unknown(kind, attribute, fields)))
        return fields[attribute]


class Binding(Bound, Generic[Owner]):
    """Reads as `.xpos`, and writes as `.set(qpos=...)`, which returns a new `Physics`."""

    _physics: Owner
    _view: Callable[[Owner, str], Field[Owner]]

    def __init__(
        self, selection: Selection, physics: Owner, view: Callable[[Owner, str], Field[Owner]]
    ):
        vars(self).update(_selection=selection, _physics=physics, _view=view)

    def __getattr__(self, attribute: str) -> jax.Array:
        name = self._field_name(attribute)
        return self._view(self._physics, name)[self._selection.rows(name)]

    def __setattr__(self, attribute: str, value: object) -> None:
        raise TypeError(
            f"This Physics is immutable. Write "
            f"`physics = physics.bind(element).set({attribute}=value)`."
        )

    def set(self, **values: Values) -> Owner:
        physics = self._physics
        for attribute, value in values.items():
            name = self._field_name(attribute)
            field, rows = self._view(physics, name), self._selection.rows(name)
            check_fit(attribute, value, field[rows].shape)
            physics = field.at[rows].set(value)
        return physics


def check_fit(attribute: str, value: object, shape: tuple[int, ...]) -> None:
    given = np.shape(jax.tree.map(lambda x: np.broadcast_to(0, np.shape(x)), value))
    if len(given) > len(shape) or any(
        x not in (1, y) for x, y in zip(given[::-1], shape[::-1], strict=False)
    ):
        raise UsageError(f"{attribute} has shape {shape} here; got a value of shape {given}.")
