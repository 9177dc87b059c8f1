"""Gives each array its place in a thread's scratch memory, which those that never meet share."""

import dataclasses
import itertools

import numpy as np

from mjxctrl.physics.transforms.codegen.graph import Graph
from mjxctrl.physics.transforms.codegen.nodes import (
    Blank,
    Block,
    Carried,
    Node,
    Operation,
    Region,
    Store,
    is_memory,
)
from mjxctrl.physics.transforms.codegen.padding import padded
from mjxctrl.physics.transforms.codegen.schedule import Schedule, Step


@dataclasses.dataclass(eq=False)
class Buffer:
    """It is in use from the step numbered `first` to the `last`."""

    dtype: np.dtype
    size: int
    first: int
    last: int
    result: int | None = None  # If it is one of the function's results, and so not scratch.
    offset: int = 0


def stored_type(dtype: np.dtype) -> np.dtype:
    """Small integers and flags are as wide as a float32, so that their loops vectorise alike."""
    return dtype if dtype.kind == "f" else np.dtype(f"i{max(dtype.itemsize, 4)}")


class Scratch:
    """Attributes:
    buffers: Of all versions of memory, and of the values that outlast their loop.
    lengths: How many numbers of each type it holds.
    """

    def __init__(self, graph: Graph, schedule: Schedule):
        self.buffers: dict[Node, Buffer] = {}
        self.lengths: dict[np.dtype, int] = {}
        self._graph, self._schedule, self._clock = graph, schedule, itertools.count()
        self._spans: dict[Step, tuple[int, int]] = {}
        self._number(graph.root)
        self._assign(graph.root)
        self._pack()

    @property
    def bytes(self) -> int:
        return sum(dtype.itemsize * length for dtype, length in self.lengths.items())

    def _number(self, region: Region) -> None:
        for step in self._schedule.steps[region]:
            first = next(self._clock)
            if isinstance(block := step.nodes[-1], Block):
                self._number(block.body)
            self._spans[step] = first, next(self._clock)

    def _assign(self, region: Region) -> None:
        schedule = self._schedule
        for node in region.nodes:
            if node not in schedule.uses:
                continue
            if isinstance(node, Block):
                self._assign(node.body)
            steps = {schedule.step_of[x.user] for x in schedule.uses[node]} | {
                schedule.step_of[node]
            }
            if is_memory(node) or (isinstance(node, Operation) and node.domain and len(steps) > 1):
                buffer = self.buffers[node] = self._shared(node) or self._fresh(node)
                buffer.last = max(buffer.last, *(self._spans[x][1] for x in steps))

    def _shared(self, node: Node) -> Buffer | None:
        if isinstance(node, Store) and node in self._schedule.in_place:
            return self.buffers[node.previous]
        if isinstance(node, Carried) and node is not node.carry.inside:
            return self.buffers[node.carry.inside]
        if isinstance(node, Carried) and node.carry in self._schedule.in_place:
            return self.buffers[node.carry.initial]  # type: ignore[index]
        return None

    def _fresh(self, node: Node) -> Buffer:
        assert isinstance(node, Blank | Store | Carried | Operation)
        step = self._schedule.step_of[node.carry.block if isinstance(node, Carried) else node]
        result = node.result if isinstance(node, Blank) else None
        size = self._graph.room_for(node.domain) if isinstance(node, Operation) else node.size
        return Buffer(stored_type(node.dtype), size, *self._spans[step], result)

    def _pack(self) -> None:
        """The largest first, each in the lowest gap among those whose use overlaps its own."""
        vector = self._graph.vector
        scratch = [x for x in dict.fromkeys(self.buffers.values()) if x.result is None]
        for dtype in dict.fromkeys(x.dtype for x in scratch):
            buffers = sorted((x for x in scratch if x.dtype == dtype), key=lambda x: -x.size)
            first, last = np.array([(x.first, x.last) for x in buffers]).T
            for i, buffer in enumerate(buffers):
                meeting = np.flatnonzero((first[:i] <= buffer.last) & (buffer.first <= last[:i]))
                for other in sorted((buffers[k] for k in meeting), key=lambda x: x.offset):
                    if buffer.offset + buffer.size <= other.offset:
                        break
                    end = padded(other.offset + other.size, 1 if buffer.size % vector else vector)
                    buffer.offset = max(buffer.offset, end)
            end = padded(max(x.offset + x.size for x in buffers), vector)
            self.lengths[dtype] = end + 2 * vector  # A gather may read so far past an array.
