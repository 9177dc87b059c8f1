"""Reads and functional writes by name: `physics.named.data.xpos["torso", "z"]`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeAlias, TypeVar

import jax
import numpy as np
import numpy.typing as npt
from jax.typing import ArrayLike

from mjxctrl.physics.model.index import Index, Key, NumpyKey, check_index

Owner = TypeVar("Owner")
Values: TypeAlias = ArrayLike | Sequence["Values"]


@dataclasses.dataclass(frozen=True, eq=False)
class Field(Generic[Owner]):
    """One field, in MuJoCo's layout (a rotation matrix is 9 columns), after any batch axes."""

    name: str
    values: jax.Array
    batch_ndim: int
    index: Index
    write: Callable[[jax.Array], Owner]

    def __getitem__(self, key: Key) -> jax.Array:
        return self.values[self.locate(key)]

    def __setitem__(self, key: Key, value: ArrayLike) -> None:
        raise TypeError(
            f"This Physics is immutable. Write `physics = physics.named.<data or model>."
            f"{self.name}.at[{key!r}].set(value)`."
        )

    @property
    def at(self) -> _At[Owner]:
        """`.at[key].set(value)`, `.add(value)` and `.multiply(value)` return a new Physics."""
        return _At(self)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[jax.Array]:
        return iter(self.values)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __repr__(self) -> str:
        if self.batch_ndim or isinstance(self.values, jax.core.Tracer):
            return f"{self.name}: {self.values!r}"
        return self.index.table(self.name, np.asarray(self.values))

    def locate(self, key: Key) -> tuple[NumpyKey, ...]:
        index = self.index.resolve(self.name, key)
        if not any(isinstance(part, jax.core.Tracer) for part in index):
            check_index(self.name, self.values.shape[self.batch_ndim :], index)
        return (slice(None),) * self.batch_ndim + index


@dataclasses.dataclass(frozen=True)
class _At(Generic[Owner]):
    field: Field[Owner]

    def __getitem__(self, key: Key) -> _Update[Owner]:
        return _Update(self.field.values, self.field.locate(key), self.field.write)


@dataclasses.dataclass(frozen=True)
class _Update(Generic[Owner]):
    values: jax.Array
    index: tuple[NumpyKey, ...]
    write: Callable[[jax.Array], Owner]

    def set(self, value: Values) -> Owner:
        return self.write(self.values.at[self.index].set(jax.numpy.asarray(value)))

    def add(self, value: Values) -> Owner:
        return self.write(self.values.at[self.index].add(jax.numpy.asarray(value)))

    def multiply(self, value: Values) -> Owner:
        is_unique = False  # JAX differentiates the product only if it knows this.
        if not any(isinstance(part, jax.core.Tracer) for part in self.index):
            places = np.arange(self.values.size).reshape(self.values.shape)[self.index]
            is_unique = np.unique(places).size == np.size(places)
        factor = jax.numpy.asarray(value)
        return self.write(self.values.at[self.index].multiply(factor, unique_indices=is_unique))


View = TypeVar("View")


class Struct(Generic[View]):
    """The model or the data, with a view for an attribute."""

    def __init__(self, view: Callable[[str], View], names: Iterable[str]):
        self._view, self._names = view, names

    def __getattr__(self, name: str) -> View:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._view(name)

    def __dir__(self) -> list[str]:
        return list(self._names)


@dataclasses.dataclass(frozen=True)
class Named(Generic[View]):
    model: Struct[View]
    data: Struct[View]
