"""`physics.bind(element)`: the model and data fields of some elements, as attributes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from mjxctrl.errors import UnknownFieldError, UsageError, unknown
from mjxctrl.physics.model.index import Selection
from mjxctrl.physics.views.named import Field

Owner = TypeVar("Owner")


class _Bound:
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


class Binding(_Bound, Generic[Owner]):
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

    def __setattr__(self, attribute: str, value: Any) -> None:
        raise TypeError(
            f"This Physics is immutable. Write "
            f"`physics = physics.bind(element).set({attribute}=value)`."
        )

    def set(self, **values: Any) -> Owner:
        physics = self._physics
        for attribute, value in values.items():
            name = self._field_name(attribute)
            field, rows = self._view(physics, name), self._selection.rows(name)
            _check_fit(attribute, value, field[rows].shape)
            physics = field.at[rows].set(value)
        return physics


class MutableBinding(_Bound):
    """Reads and writes as `.qpos = ...` or `.qpos[0] = ...`.

    Args:
      selection: The elements.
      read: Gives a whole field, up to date.
      written: Is told of each field that is written.
      writable: The fields that nothing computes.
    """

    _read: Callable[[str], np.ndarray]
    _written: Callable[[str], None]
    _writable: Collection[str]

    def __init__(
        self,
        selection: Selection,
        read: Callable[[str], np.ndarray],
        written: Callable[[str], None],
        writable: Collection[str],
    ):
        vars(self).update(_selection=selection, _read=read, _written=written, _writable=writable)

    def __getattr__(self, attribute: str) -> Any:
        name = self._field_name(attribute)
        values = self._read(name)[self._selection.rows(name)]
        if not values.ndim:
            return values
        copy = values.copy().view(_WriteThrough)
        copy.commit = lambda: setattr(self, attribute, copy)
        return copy

    def __setattr__(self, attribute: str, value: ArrayLike) -> None:
        name = self._field_name(attribute)
        if name not in self._writable:
            raise UsageError(f"{name} is computed from the state, so a write would be lost.")
        field, rows = self._read(name), self._selection.rows(name)
        _check_fit(attribute, value, field[rows].shape)
        field[rows] = value
        self._written(name)


class _WriteThrough(np.ndarray):
    """A copy of some rows. A write to it, or to a slice of it, goes back to their field."""

    commit: Callable[[], None] | None = None

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if isinstance(part, _WriteThrough) and np.may_share_memory(part, self):
            part.commit = self.commit
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if self.commit:
            self.commit()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array is self and self.commit:  # As after `+=`.
            self.commit()
        return array[()] if return_scalar else array

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _check_fit(attribute: str, value: Any, shape: tuple[int, ...]) -> None:
    given = np.shape(jax.tree.map(lambda x: np.broadcast_to(0, np.shape(x)), value))
    if len(given) > len(shape) or any(
        x not in (1, y) for x, y in zip(given[::-1], shape[::-1], strict=False)
    ):
        raise UsageError(f"{attribute} has shape {shape} here; got a value of shape {given}.")
