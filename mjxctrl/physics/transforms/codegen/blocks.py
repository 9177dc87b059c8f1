"""Loops and branches that carry arrays."""

from collections.abc import Callable, Sequence

from mjxctrl.physics.transforms.codegen.arrays import Array, Place
from mjxctrl.physics.transforms.codegen.graph import BOOL, INT, Graph, Index, as_index
from mjxctrl.physics.transforms.codegen.nodes import (
    Block,
    Carried,
    Carry,
    End,
    Memory,
    Region,
    Shape,
    Store,
    Value,
    is_long,
)

Arrays = list[Array]


def block(
    graph: Graph,
    enters: Value,
    goes_on: Callable[[Arrays], Value] | None,
    body: Callable[[Arrays], Arrays],
    start: Arrays,
    are_updated: Sequence[bool],
) -> Arrays:
    """If it `enters`, applies `body` for as long as it `goes_on`, or just once if that is None.

    An array is carried in memory if it has a long axis or is updated in place, and else as scalars.
    """
    in_memory = [
        x.size > 0 and (is_updated or any(map(is_long, x.shape)))
        for x, is_updated in zip(start, are_updated, strict=True)
    ]
    parts: list[Sequence[Value | Memory]] = [
        [x.writable()] if whole else x.values for x, whole in zip(start, in_memory, strict=True)
    ]
    condition, carries = Carry(enters), [[Carry(x) for x in part] for part in parts]

    def carried() -> tuple[Arrays, list[list[Carried]]]:
        arrays, all_nodes = [], []
        for x, whole, own in zip(start, in_memory, carries, strict=True):
            size = graph.room_for(x.shape) * whole
            nodes = [Carried(graph.region, x.dtype, (), y, size) for y in own]
            all_nodes.append(nodes)
            arrays.append(
                Array.in_memory(graph, x.shape, nodes[0])
                if whole
                else Array(graph, x.shape, x.dtype, nodes)
            )
        return arrays, all_nodes

    region = Region(graph.region)
    with graph.inside(region):
        condition.inside = Carried(region, BOOL, (), condition, 0)
        arrays, nodes = carried()
        results = body(arrays)
        condition.following = graph.kept(goes_on(results)) if goes_on else condition.inside
        results = [x.kept() for x in results]  # All are read before any is written.
        for result, whole, own, inside in zip(results, in_memory, carries, nodes, strict=True):
            following = [_over(inside[0], result)] if whole else result.values
            for carry, node, value in zip(own, inside, following, strict=True):
                carry.inside, carry.following = node, value
        end = End(region, BOOL, ())
    every = [condition, *(carry for own in carries for carry in own)]
    region.block = Block(graph.region, BOOL, (), region, every, goes_on is None, end)
    for carry in every:
        carry.block = region.block
    for whole, own in zip(in_memory, carries, strict=True):
        if whole:
            own[0].initial.is_overwritten = True  # type: ignore[union-attr]
    return carried()[0]


def repeat(
    graph: Graph,
    count: int,
    body: Callable[[Index, Arrays], Arrays],
    start: Arrays,
    are_updated: Sequence[bool],
) -> Arrays:
    """A loop of `count` trips, in which `body` is given the number of each."""

    def trip(arrays: Arrays) -> Arrays:
        number = arrays[0][()]
        following = graph.apply("add", number, graph.constant(1, INT))
        return [Array(graph, (), INT, [following]), *body(as_index(number), arrays[1:])]

    def goes_on(arrays: Arrays) -> Value:
        return graph.apply("lt", arrays[0][()], graph.constant(count, INT), dtype=BOOL)

    start = [Array.full(graph, (), INT, 0), *start]
    return block(graph, goes_on(start), goes_on, trip, start, [False, *are_updated])[1:]


def for_each(
    graph: Graph,
    shape: Shape,
    body: Callable[[Place, Arrays], Arrays],
    arrays: Arrays,
    is_updating: bool = False,
) -> Arrays:
    """Applies `body` at each place of a shape in turn. Short axes are unrolled."""
    if not shape:
        return body((), arrays)

    def along(i: Index, arrays: Arrays) -> Arrays:
        return for_each(graph, shape[1:], lambda rest, x: body((i, *rest), x), arrays, is_updating)

    if is_long(shape[0]):
        return repeat(graph, shape[0], along, arrays, [is_updating] * len(arrays))
    for i in range(shape[0]):
        arrays = along(i, arrays)
    return arrays


def _over(memory: Carried, result: Array) -> Memory:
    """The result, as a later version of this memory."""
    earlier = result.memory
    while earlier is not memory and isinstance(earlier, Store | Carried):
        if isinstance(earlier, Store):
            earlier = earlier.previous
        else:
            earlier = earlier.carry.initial if earlier.region is memory.region else None  # type: ignore[assignment]
    return result.writable() if earlier is memory else result.store_in(memory)
