"""Reads and writes by name and by element, in place, in the arrays of C MuJoCo."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import mujoco
import numpy as np
import numpy.typing as npt
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from mjxctrl.errors import UnknownFieldError, UsageError, unknown
from mjxctrl.physics.model import conversion
from mjxctrl.physics.model.index import Axis, Index, Key, NumpyKey, Selection
from mjxctrl.physics.views.binding import Bound, check_fit
from mjxctrl.physics.views.named import Struct


class Axes(NamedTuple):
    row: Axis
    col: Axis | None


class View(NDArrayOperatorsMixin):
    """One field, read and written by name."""

    def __init__(self, name: str, values: np.ndarray, index: Index):
        self._name, self._values, self._index = name, values, index

    def __getitem__(self, key: Key) -> np.ndarray:
        return self._values[self._index.resolve(self._name, key)]

    def __setitem__(self, key: Key, value: ArrayLike) -> None:
        self._values[self._index.resolve(self._name, key)] = value

    @property
    def axes(self) -> Axes:
        """`axes.row` and `axes.col` have the `names` along each, and `convert_key_item`."""
        columns = self._index.columns(self._name) if self._values.ndim > 1 else None
        return Axes(self._index.rows(self._name), columns)

    def __getattr__(self, name: str) -> object:
        """Those of the array, such as `shape` and `copy`."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._values, name)

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values, dtype, copy=copy)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: tuple[object, ...]
    ) -> object:
        def bare(operands: tuple[object, ...]) -> tuple[object, ...]:
            return tuple(np.asarray(x) if isinstance(x, View) else x for x in operands)

        options |= {"out": bare(options["out"])} if "out" in options else {}
        return getattr(ufunc, method)(*bare(inputs), **options)

    def __repr__(self) -> str:
        return self._index.table(self._name, self._values)


def views(kind: str, struct: mujoco.MjModel | mujoco.MjData, index: Index) -> Struct[View]:
    names = conversion.array_fields(struct)

    def view(name: str) -> View:
        if name not in names:
            raise UnknownFieldError(str(unknown(f"{kind} field", name, names)))
        return View(name, getattr(struct, name), index)

    return Struct(view, names)


class MutableBinding(Bound):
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

    def __getattr__(self, attribute: str) -> np.ndarray:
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
        check_fit(attribute, value, field[rows].shape)
        field[rows] = value
        self._written(name)


class _WriteThrough(np.ndarray):
    """A copy of some rows. A write to it, or to a slice of it, goes back to their field."""

    commit: Callable[[], None] | None = None

    def __getitem__(self, key: NumpyKey) -> np.ndarray:  # type: ignore[override]
        part = super().__getitem__(key)
        if isinstance(part, _WriteThrough) and np.may_share_memory(part, self):
            part.commit = self.commit
        return part

    def __setitem__(self, key: NumpyKey, value: ArrayLike) -> None:  # type: ignore[override]
        super().__setitem__(key, value)
        if self.commit:
            self.commit()

    def __array_wrap__(  # type: ignore[override]
        self, array: np.ndarray, context: object = None, return_scalar: bool = False
    ) -> np.ndarray:
        if array is self and self.commit:  # As after `+=`.
            self.commit()
        return array[()] if return_scalar else array

    def __repr__(self) -> str:
        return repr(np.asarray(self))
