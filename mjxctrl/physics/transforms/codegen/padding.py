"""How arrays lie in scratch memory.

For a CPU their rows are padded, so that a loop along one takes only whole vectors. Such a loop runs
on into the padding, whose contents mean nothing. A GPU has a `vector` of one number.
"""

import math
from typing import NamedTuple

from mjxctrl.physics.transforms.codegen.nodes import (
    Input,
    Node,
    Operation,
    Read,
    Shape,
    Store,
    Value,
    cached_by_unrolling,
    is_long,
)
from mjxctrl.physics.transforms.codegen.operations import DEFINITIONS

_ALIASING = 128  # Rows that are a multiple of this far apart compete for a few sets of the cache.


class Layout(NamedTuple):
    strides: Shape
    size: int


def padded(length: int, vector: int) -> int:
    return length + -length % vector


def row_axis(shape: Shape) -> int | None:
    """The last long axis, which is innermost."""
    return max((i for i, n in enumerate(shape) if is_long(n)), default=None)


@cached_by_unrolling
def layout(shape: Shape, vector: int) -> Layout:
    axis = row_axis(shape)
    row = 1 if axis is None else padded(shape[axis], vector)
    row += vector * (vector > 1 and row % _ALIASING == 0)
    others = [1 if i == axis else n for i, n in enumerate(shape)]
    strides = (
        1 if i == axis else row * math.prod(others[i + 1 :]) * (n > 1) for i, n in enumerate(shape)
    )
    return Layout(tuple(strides), row * math.prod(others))


def may_overrun(node: Node, vector: int) -> bool:
    """Whether its innermost loop may go on to a whole vector, and gains by that."""
    is_call = isinstance(node, Operation) and DEFINITIONS[node.name].is_call
    if vector == 1 or not node.domain or is_call:
        return False
    axis = innermost(node.domain)
    if node.domain[axis] % vector == 0:
        return True
    is_confined = isinstance(node, Store) and not node.has_whole_rows
    return not is_confined and all(_stays_in_bounds(x, axis) for x in node.operands)


def innermost(domain: Shape) -> int:
    """The axis of the innermost loop, counted from the end."""
    return next(-i for i, n in enumerate(reversed(domain), 1) if n > 1)


def varies(value: Value, axis: int) -> bool:
    return len(value.domain) >= -axis and value.domain[axis] > 1


def _stays_in_bounds(value: Value, axis: int) -> bool:
    """Scratch memory and tables have a vector to spare at their ends, and inputs have none."""
    if not isinstance(value, Read) or not varies(value, axis):
        return True
    if any(varies(x, axis) for x in value.address.values):
        return False
    strides = value.address.offset.strides
    return strides is None or (strides[axis] == 1 and not isinstance(value.source, Input))
