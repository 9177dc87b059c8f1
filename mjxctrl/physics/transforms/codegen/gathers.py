"""Reads at known places that are not consecutive, which a CPU makes by shuffling whole vectors."""

import functools

import numpy as np

from mjxctrl.physics.transforms.codegen.nodes import Constant, Node, Operation, Read, Value

_WIDEST_SPAN = 16  # Vectors, on average. Past that, to load each number is as fast.


def is_scattered(value: Value, vector: int) -> bool:
    """Whether it is such a read of scratch memory, along a single loop."""
    if vector == 1 or not isinstance(value, Read) or not isinstance(value.source, Node):
        return False
    offset = value.address.offset
    if len(offset.domain) != 1 or any(x.domain for x in value.address.values):
        return False
    return offset.strides != (1,) and np.diff(spans(offset, vector)).mean() < _WIDEST_SPAN * vector


def is_gather(node: Node, vector: int) -> bool:
    """Whether it copies such a read, which it then does outside of any loop."""
    is_copy = isinstance(node, Operation) and node.name == "copy"
    return is_copy and is_scattered(node.operands[0], vector)


@functools.lru_cache(4096)
def spans(index: Constant, vector: int) -> np.ndarray:
    """(vectors, 2): the start of the lowest vector that each one reads, and its highest index."""
    starts = np.arange(0, len(index.numbers), vector)
    low, high = (x.reduceat(index.numbers, starts) for x in (np.minimum, np.maximum))
    return np.stack([low - low % vector, high], 1)
