"""The program between the jaxpr and the C++: a graph in static single assignment form.

A value is one number for each point of its `domain`, the shape of the loops that compute it. The
domain () is a plain scalar, (27,) is one loop, and (20, 1) is the outer of two. Domains broadcast
as NumPy's shapes do. Memory is assigned once too: a `Store` is a new version of what it writes to.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import numpy as np

Shape = tuple[int, ...]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

longest_unrolled = contextvars.ContextVar[int]("longest axis that is unrolled")

_numbers = itertools.count()


def is_long(length: int) -> bool:
    return length > longest_unrolled.get()


def cached_by_unrolling(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`functools.cache`, for what asks `is_long`."""
    cached = functools.cache(lambda _, *args: function(*args))  # type: ignore[call-arg]
    return lambda *args: cached(longest_unrolled.get(), *args)  # type: ignore[return-value]


@dataclasses.dataclass(eq=False)
class Region:
    """The whole function, or the body of a `Block`."""

    parent: Region | None
    nodes: list[Node] = dataclasses.field(default_factory=list)
    block: Block | None = None
    computed: dict[object, Operation | Store] = dataclasses.field(default_factory=dict)

    def outwards(self) -> Iterator[Region]:
        region: Region | None = self
        while region:
            yield region
            region = region.parent


@dataclasses.dataclass(eq=False, repr=False)
class Node:
    """A statement. Its `order` is after that of all that it reads."""

    region: Region
    dtype: np.dtype
    domain: Shape

    def __post_init__(self) -> None:
        self.order = next(_numbers)
        self.is_overwritten = False  # Of memory: whether a later version has been made.
        self.region.nodes.append(self)

    @property
    def operands(self) -> tuple[Value, ...]:
        return ()


@dataclasses.dataclass(eq=False, repr=False)
class Operation(Node):
    name: str
    arguments: tuple[Value, ...]

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.arguments


@dataclasses.dataclass(eq=False, repr=False)
class Blank(Node):
    """Memory that holds nothing yet. `result` says which of the function's results it is."""

    size: int
    result: int | None = None


@dataclasses.dataclass(eq=False, repr=False)
class Store(Node):
    """The `previous` memory, with values at some addresses. No two of those are the same."""

    previous: Memory
    writes: tuple[tuple[Address, Value], ...]
    size: int
    has_whole_rows: bool  # Whether its innermost loop runs along padded rows, from end to end.

    @property
    def operands(self) -> tuple[Value, ...]:
        return tuple(x for address, value in self.writes for x in (*address.values, value))


@dataclasses.dataclass(eq=False, repr=False)
class Carried(Node):
    """A `Carry`, as it is during a trip or after the last. It is a scalar if it has no size."""

    carry: Carry
    size: int


@dataclasses.dataclass(eq=False, repr=False)
class Carry:
    """A scalar or some memory that a block changes."""

    initial: Value | Memory
    following: Value | Memory = dataclasses.field(init=False)
    inside: Carried = dataclasses.field(init=False)
    block: Block = dataclasses.field(init=False)


@dataclasses.dataclass(eq=False, repr=False)
class Block(Node):
    """Runs its body while the first of its carries holds, or if `is_once`, just once."""

    body: Region
    carries: list[Carry]
    is_once: bool
    end: End


@dataclasses.dataclass(eq=False, repr=False)
class End(Node):
    """The end of a trip, where each carry takes its following value."""


@dataclasses.dataclass(frozen=True, eq=False)
class Input:
    """Memory that the caller fills."""

    number: int
    dtype: np.dtype


@dataclasses.dataclass(frozen=True, eq=False)
class Constant:
    """Known numbers, in the shape of their domain. As memory, they are read row by row."""

    numbers: np.ndarray

    @property
    def dtype(self) -> np.dtype:
        return self.numbers.dtype

    @property
    def domain(self) -> Shape:
        return self.numbers.shape

    @functools.cached_property
    def strides(self) -> Shape | None:
        """How much integers grow along each axis, if they grow evenly."""
        if self.dtype.kind not in "iu":
            return None
        numbers = self.numbers.astype(np.int64)
        steps = [np.unique(np.diff(numbers, axis=axis)) for axis in range(numbers.ndim)]
        is_even = all(len(x) <= 1 for x in steps) and (np.abs(self.numbers * 1.0) < 2**30).all()
        return tuple(int(x.sum()) for x in steps) if is_even else None


@dataclasses.dataclass(frozen=True)
class Address:
    """`offset` plus each of the `values` times its stride."""

    offset: Constant
    values: tuple[Value, ...] = ()
    strides: Shape = ()

    @functools.cached_property
    def domain(self) -> Shape:
        return joint_domain(self.offset, *self.values)


@dataclasses.dataclass(frozen=True)
class Read:
    """An expression and no statement: it is written out wherever it is used."""

    source: Memory | Input | Constant | Operation
    address: Address

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def domain(self) -> Shape:
        return self.address.domain


Memory = Blank | Store | Carried
Value = Constant | Read | Operation | Carried


def joint_domain(*parts: Value | Address) -> Shape:
    domains = {x.domain for x in parts} - {()}
    return np.broadcast_shapes(*domains) if len(domains) > 1 else next(iter(domains), ())


def is_memory(x: object) -> bool:
    return isinstance(x, Blank | Store | Carried) and x.size > 0


def sources(value: Value) -> Iterator[tuple[Node, Address | None]]:
    """The statements that a value needs, each with where it is read if it is read as memory."""
    if isinstance(value, Node):
        yield value, None
    elif isinstance(value, Read):
        if isinstance(value.source, Node):
            yield value.source, value.address
        for part in value.address.values:
            yield from sources(part)
