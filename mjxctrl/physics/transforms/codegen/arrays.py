"""An array of the jaxpr, as values of the graph.

A short axis is unrolled, so that each element along it is a value of its own and known numbers
fold. A long axis is a loop, so that the code does not grow with it. So an array of shape (27, 3)
is three values, each of domain (27,).
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mjxctrl.physics.transforms.codegen.graph import (
    Graph,
    Index,
    Traced,
    counter,
    is_counter,
    ravel,
)
from mjxctrl.physics.transforms.codegen.nodes import (
    Constant,
    Input,
    Memory,
    Shape,
    Store,
    Value,
    cached_by_unrolling,
    is_long,
    sources,
)
from mjxctrl.physics.transforms.codegen.padding import row_axis

Place = tuple[Index, ...]


@cached_by_unrolling
def places(shape: Shape) -> list[Place]:
    """Where each of an array's values lies: at a number on a short axis, and all along a long."""
    depths = [sum(map(is_long, shape[axis + 1 :])) for axis in range(len(shape))]
    along: list[Sequence[Index]] = [
        [counter(n, depth)] if is_long(n) else range(n)
        for n, depth in zip(shape, depths, strict=True)
    ]
    return list(itertools.product(*along))


def replaced(place: Place, axis: int, index: Index) -> Place:
    return (*place[:axis], index, *place[axis + 1 :])


def merged(others: Place, axes: Sequence[int], along: Place) -> Place:
    """`along` on these axes, and `others` on the rest."""
    own, rest = dict(zip(axes, along, strict=True)), iter(others)
    return tuple(own[i] if i in own else next(rest) for i in range(len(others) + len(axes)))


class Array:
    """`values` are in the order of `places`. `memory` holds the whole array."""

    def __init__(
        self,
        graph: Graph,
        shape: Shape,
        dtype: np.dtype,
        values: Iterable[Value],
        memory: Memory | Input | Constant | None = None,
    ):
        self.graph, self.shape, self.dtype = graph, shape, dtype
        self.values, self.memory = list(values), memory
        self.size = math.prod(shape)

    @classmethod
    def tabulate(
        cls, graph: Graph, shape: Shape, dtype: np.dtype, element: Callable[[Place], Value]
    ) -> Array:
        return cls(graph, shape, dtype, map(element, places(shape)))

    @classmethod
    def in_memory(cls, graph: Graph, shape: Shape, memory: Memory | Input | Constant) -> Array:
        reads = (graph.read(memory, graph.locate(at, shape, memory)) for at in places(shape))
        return cls(graph, shape, memory.dtype, reads, memory)

    @classmethod
    def known(cls, graph: Graph, numbers: np.ndarray) -> Array:
        return cls.in_memory(graph, numbers.shape, graph.table(numbers.ravel()))

    @classmethod
    def full(cls, graph: Graph, shape: Shape, dtype: np.dtype, number: float) -> Array:
        return cls(graph, shape, dtype, [graph.constant(number, dtype)] * len(places(shape)))

    @property
    def numbers(self) -> np.ndarray | None:
        """None unless all are known."""
        known = [x.numbers for x in self.values if isinstance(x, Constant)]
        if len(known) < len(self.values):
            return None
        numbers = np.empty(self.size, self.dtype)
        for place, x in zip(places(self.shape), known, strict=True):
            numbers[ravel(place, self.shape)] = x  # type: ignore[index]
        return numbers.reshape(self.shape)

    def __getitem__(self, place: Sequence[Index]) -> Value:
        """The element at a place that is in range."""
        number, along_loops = 0, []
        for length, index in zip(self.shape, place, strict=True):
            if is_long(length):
                along_loops.append(index)
            elif isinstance(index, int):
                number = number * length + index
            else:
                memory = self.memory or self._stored
                return self.graph.read(memory, self.graph.locate(place, self.shape, memory))
        value = self.values[number]
        return self.graph.at(value, along_loops) if value.domain else value

    def put(self, writes: Sequence[tuple[Sequence[Index], Value]]) -> Array:
        """The array with values at some places, which are in range and all different."""
        numbers = [self._number(place) for place, _ in writes]
        if not writes or (None not in numbers and not isinstance(self.memory, Memory)):
            fresh = {number: value for number, (_, value) in zip(numbers, writes, strict=True)}
            values = (fresh.get(number, old) for number, old in enumerate(self.values))
            return Array(self.graph, self.shape, self.dtype, values)
        flat = [(ravel(place, self.shape), value) for place, value in writes]
        is_known = all(isinstance(x, Constant) and not isinstance(i, Traced) for i, x in flat)
        if is_known and (known := self.numbers) is not None:
            for index, value in flat:
                known.reshape(-1)[index] = value.numbers  # type: ignore[index, union-attr]
            return Array.known(self.graph, known)
        return Array.in_memory(self.graph, self.shape, self._store(self.writable(), writes))

    def kept(self) -> Array:
        """The same array, whose values will outlast any update of what they are read from."""
        values = map(self.graph.kept, self.values)
        return Array(self.graph, self.shape, self.dtype, values, self.memory)

    def writable(self) -> Memory:
        if isinstance(self.memory, Memory):
            return self.memory
        return self.store_in(self.blank())

    def blank(self) -> Memory:
        """Scratch memory with room for it."""
        return self.graph.blank(self.dtype, self.graph.room_for(self.shape))

    def store_in(self, memory: Memory) -> Store:
        return self._store(memory, list(zip(places(self.shape), self.values, strict=True)))

    def store_as_result(self, number: int) -> Store:
        addresses = (ravel(place, self.shape) for place in places(self.shape))
        memory = self.graph.blank(self.dtype, self.size, result=number)
        return self.graph.store(memory, zip(addresses, self.values, strict=True), False)

    def _store(self, memory: Memory, writes: Sequence[tuple[Sequence[Index], Value]]) -> Store:
        axis = row_axis(self.shape)

        def is_whole_row(place: Sequence[Index]) -> bool:
            if axis is None or not is_counter(place[axis], self.shape[axis], 0):
                return False
            others = (self.graph.address(i).domain for k, i in enumerate(place) if k != axis)
            return all(domain[-1:] in ((), (1,)) for domain in others)

        addressed = ((self.graph.locate(at, self.shape, memory), value) for at, value in writes)
        return self.graph.store(memory, addressed, all(is_whole_row(x) for x, _ in writes))

    @functools.cached_property
    def _stored(self) -> Store | Constant:
        """It is stored once, outside of any loop in which it does not change."""
        if (numbers := self.numbers) is not None:
            return self.graph.table(numbers.ravel())
        needs = {node.region for value in self.values for node, _ in sources(value)}
        region = next((x for x in self.graph.region.outwards() if x in needs), self.graph.root)
        key = self.shape, tuple(self.values)
        if key not in region.computed:
            with self.graph.inside(region):
                region.computed[key] = self.store_in(self.blank())
        stored = region.computed[key]
        assert isinstance(stored, Store)
        return stored

    def _number(self, place: Sequence[Index]) -> int | None:
        """Which of the values lies just there, if any."""
        number, depth = 0, sum(map(is_long, self.shape))
        for length, index in zip(self.shape, place, strict=True):
            if is_long(length) and is_counter(index, length, depth - 1):
                depth -= 1
            elif not is_long(length) and isinstance(index, int):
                number = number * length + index
            else:
                return None
        return number
