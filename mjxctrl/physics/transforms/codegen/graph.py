"""Builds the graph. It folds what is known, and computes nothing twice."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mjxctrl.physics.transforms.codegen import gathers, operations
from mjxctrl.physics.transforms.codegen.nodes import (
    Address,
    Blank,
    Constant,
    Input,
    Memory,
    Operation,
    Read,
    Region,
    Shape,
    Store,
    Value,
    is_memory,
    joint_domain,
    sources,
)
from mjxctrl.physics.transforms.codegen.padding import layout
from mjxctrl.physics.transforms.codegen.targets import Target

BOOL, INT = np.dtype(bool), np.dtype("int32")

_COMMUTES = ("add", "mul", "and", "or")


@dataclasses.dataclass(frozen=True)
class Traced:
    """An index that is not known: `offset` plus each of the `values` times its stride."""

    __array_ufunc__ = None  # NumPy then leaves a sum with an array to this class.

    values: tuple[Value, ...]
    strides: Shape = (1,)
    offset: int | np.ndarray = 0

    def __add__(self, other: Index) -> Traced:
        if not isinstance(other, Traced):
            return Traced(self.values, self.strides, self.offset + other)
        values, strides = self.values + other.values, self.strides + other.strides
        return Traced(values, strides, self.offset + other.offset)

    def __mul__(self, factor: int) -> Traced:
        return Traced(self.values, tuple(x * factor for x in self.strides), self.offset * factor)

    __radd__ = __add__


Index = int | np.ndarray | Traced
"""A place along an axis. An array has one for each point of a domain."""


@functools.cache
def counter(length: int, depth: int) -> np.ndarray:
    """The index of a loop that has `depth` others inside it."""
    return np.arange(length).reshape(length, *(1,) * depth)


def counters(domain: Shape) -> list[Index]:
    return [counter(n, len(domain) - 1 - i) if n > 1 else 0 for i, n in enumerate(domain)]


def is_counter(index: Index, length: int, depth: int) -> bool:
    own = counter(length, depth)
    return index is own or (isinstance(index, np.ndarray) and np.array_equal(index, own))


def ravel(index: Sequence[Index], shape: Shape) -> Index:
    """The place of an element among all, row by row."""
    return weighted_sum(index, [math.prod(shape[i + 1 :]) * (n > 1) for i, n in enumerate(shape)])


def weighted_sum(index: Sequence[Index], strides: Sequence[int]) -> Index:
    total: Index = 0
    for i, stride in zip(index, strides, strict=True):
        total = total + i * stride if stride else total
    return total


def as_index(value: Value) -> Index:
    if not isinstance(value, Constant):
        return Traced((value,))
    return value.numbers.astype(int) if value.domain else int(value.numbers)


class Graph:
    def __init__(self, target: Target) -> None:
        self.vector, self.is_warp = target.vector, target.is_warp
        self.root = self.region = Region(None)
        self._constants: dict[object, Constant] = {}

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        before, self.region = self.region, region
        try:
            yield
        finally:
            self.region = before

    def room_for(self, shape: Shape) -> int:
        return layout(shape, self.vector).size

    def locate(self, index: Sequence[Index], shape: Shape, source: object) -> Index:
        """The place of an element in this source. Only scratch memory has padding."""
        if isinstance(source, Input | Constant):
            return ravel(index, shape)
        return weighted_sum(index, layout(shape, self.vector).strides)

    def table(self, numbers: np.ndarray) -> Constant:
        key = numbers.dtype, numbers.shape, numbers.tobytes()
        if key not in self._constants:
            self._constants[key] = Constant(numbers)
        return self._constants[key]

    def constant(self, numbers: ArrayLike, dtype: DTypeLike) -> Constant:
        """Its domain leaves out the loops along which it does not change."""
        numbers = np.asarray(numbers).astype(dtype)
        for axis in range(numbers.ndim):
            first = numbers.take([0], axis)
            if np.broadcast_to(first, numbers.shape).tobytes() == numbers.tobytes():
                numbers = first
        while numbers.shape[:1] == (1,):
            numbers = numbers[0, ...]
        return self.table(numbers)

    def apply(self, name: str, *arguments: Value, dtype: np.dtype | None = None) -> Value:
        """One of `operations.DEFINITIONS`. By default its type is that of its last argument."""
        dtype = arguments[-1].dtype if dtype is None else dtype
        arguments = tuple(map(_without_copy, arguments))
        if simpler := self._simplify(name, arguments, dtype):
            return simpler
        arguments = arguments if name == "copy" else tuple(map(self._gathered, arguments))
        key = name, dtype, frozenset(arguments) if name in _COMMUTES else arguments
        for region in self.region.outwards():
            if isinstance(found := region.computed.get(key), Operation):
                return found
        operation = Operation(self.region, dtype, joint_domain(*arguments), name, arguments)
        self.region.computed[key] = operation
        return operation

    def kept(self, value: Value) -> Value:
        """The same value, which will outlast any update of the memory that it is read from."""
        reads_memory = isinstance(value, Read) and any(is_memory(x) for x, _ in sources(value))
        return self.apply("copy", value) if reads_memory else value

    def address(self, index: Index) -> Address:
        if isinstance(index, Traced):
            values = tuple(map(_without_copy, index.values))
            return Address(self.constant(index.offset, INT), values, index.strides)
        return Address(self.constant(index, INT))

    def as_value(self, index: Index) -> Value:
        address = self.address(index)
        total: Value = address.offset
        for value, stride in zip(address.values, address.strides, strict=True):
            total = self.apply("add", total, self.apply("mul", value, self.constant(stride, INT)))
        return total

    def read(self, source: Memory | Input | Constant | Operation, index: Index) -> Value:
        if isinstance(source, Constant) and not isinstance(index, Traced):
            return self.constant(source.numbers.ravel()[index], source.dtype)
        return Read(source, self.address(index))

    def at(self, value: Value, index: Sequence[Index]) -> Value:
        """The value at other points of its domain. The last of `index` is the innermost loop's."""
        domain = value.domain
        index = index[len(index) - len(domain) :]
        depths = range(len(domain) - 1, -1, -1)
        places = zip(index, domain, depths, strict=True)
        if all(n == 1 or is_counter(i, n, depth) for i, n, depth in places):
            return value
        value = _without_copy(value)
        if domain and np.size(index[-1]) > 2 * domain[-1]:  # type: ignore[arg-type]
            value = self._gathered(value)  # Its many readers then have a shorter span.
        if isinstance(value, Read):
            offset, values, strides = (
                value.address.offset,
                value.address.values,
                value.address.strides,
            )
            parts = [self._index_at(x, index) for x in (offset, *values)]
            return self.read(value.source, weighted_sum(parts, (1, *strides)))
        assert isinstance(value, Constant | Operation)
        return self.read(value, self.locate(index, domain, value))

    def stored(self, row: Value) -> Operation:
        """A traced row, as something that can be read from scratch memory."""
        stored = row if isinstance(row, Operation) else self.apply("copy", row)
        assert isinstance(stored, Operation)
        return stored

    def overrun(self, row: Value, index: Sequence[Index], beyond: Value) -> Value:
        """A traced row at indices that may run on into its padding, where it is `beyond`."""
        stored = self.stored(row)
        is_inside = self.constant(np.less(index[-1], row.domain[-1]), BOOL)  # type: ignore[arg-type]
        read = self.read(stored, self.locate(index, row.domain, stored))
        return self.apply("where", is_inside, read, beyond)

    def store(
        self, previous: Memory, writes: Iterable[tuple[Index, Value]], has_whole_rows: bool
    ) -> Store:
        """All of the addresses must have one domain, which takes in those of the values."""
        pairs = []
        for index, value in writes:
            address = self.address(index)
            values = tuple(map(self.kept, address.values))
            pairs.append(
                (dataclasses.replace(address, values=values), self.kept(self._gathered(value)))
            )
        previous.is_overwritten = True
        domain = joint_domain(*(address for address, _ in pairs))
        return Store(
            self.region, previous.dtype, domain, previous, tuple(pairs), previous.size,
            has_whole_rows,
        )  # fmt: skip

    def blank(self, dtype: np.dtype, size: int, result: int | None = None) -> Blank:
        return Blank(self.region, dtype, (), size, result)

    def _gathered(self, value: Value) -> Value:
        return self.apply("copy", value) if gathers.is_scattered(value, self.vector) else value

    def _index_at(self, value: Value, index: Sequence[Index]) -> Index:
        if isinstance(value, Constant) and (strides := value.strides) is not None:
            start = int(value.numbers.flat[0])
            return start + weighted_sum(index[len(index) - len(strides) :], strides)
        return as_index(self.at(value, index))

    def _simplify(self, name: str, arguments: tuple[Value, ...], dtype: np.dtype) -> Value | None:
        """A product with a real zero stays, since it is NaN if the other factor is not finite."""
        known = [x.numbers for x in arguments if isinstance(x, Constant)]
        if len(known) == len(arguments):
            with np.errstate(all="ignore"):
                if name == "convert":
                    return self.constant(operations.convert(known[0], dtype), dtype)
                if fold := operations.DEFINITIONS[name].fold:
                    return self.constant(fold(*known), dtype)
        first, last = arguments[0], arguments[-1]
        if name == "convert" and first.dtype == dtype:
            return first
        if name == "where" and arguments[1] == last:
            return last
        if name == "where" and isinstance(first, Constant) and not first.domain:
            return arguments[1] if first.numbers else last
        if name in _COMMUTES and isinstance(first, Constant):
            first, last = last, first
        if not isinstance(last, Constant) or last.domain:
            return None
        is_zero, is_one = last.numbers == 0, last.numbers == 1
        if (is_zero and name in ("add", "sub", "or")) or (is_one and name in ("mul", "div")):
            return first
        if is_zero and name in ("and", "mul") and dtype.kind != "f":
            return last
        if is_one and name in ("and", "or") and dtype == BOOL:
            return first if name == "and" else last
        return None


def _without_copy(value: Value) -> Value:
    """What is `kept` can be read from where it was, until that is overwritten."""
    if isinstance(value, Operation) and value.name == "copy":
        (read,) = value.arguments
        return value if any(x.is_overwritten for x, _ in sources(read)) else read
    return value
