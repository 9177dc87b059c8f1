"""Rules for the primitives that combine elements along axes."""

from collections.abc import Callable

import numpy as np

from mjxctrl.physics.transforms.codegen.arrays import Array, Place, merged, places, replaced
from mjxctrl.physics.transforms.codegen.blocks import for_each
from mjxctrl.physics.transforms.codegen.graph import BOOL, INT, Graph, Index, counter
from mjxctrl.physics.transforms.codegen.nodes import (
    Constant,
    Operation,
    Shape,
    Value,
    is_long,
)
from mjxctrl.physics.transforms.codegen.rules import Equation, Rule
from mjxctrl.physics.transforms.codegen.scratch import stored_type

_OPERATIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
_MOST_VECTORS = 32


def _identity(graph: Graph, operation: str, shape: Shape, dtype: np.dtype) -> Array:
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    numbers = {"add": 0, "or": 0, "mul": 1, "and": -1, "max": low, "min": high}
    return Array.full(graph, shape, dtype, numbers[operation])


def _accumulate(
    e: Equation, operation: str, lengths: Shape, term: Callable[[Place, Place], Value]
) -> Array:
    def add(along: Place, totals: list[Array]) -> list[Array]:
        return [e.tabulate(lambda at: e.graph.apply(operation, totals[0][at], term(at, along)))]

    return for_each(e.graph, lengths, add, [_identity(e.graph, operation, e.shape, e.dtype)])[0]


def _reduce(e: Equation, x: Array) -> Array:
    operation, axes = _OPERATIONS[e.name.removeprefix("reduce_")], e.params["axes"]
    lengths = tuple(x.shape[axis] for axis in axes)
    if len(axes) == 1 and is_long(lengths[0]) and not any(map(is_long, e.shape)):
        rows = [x[merged(at, axes, (counter(lengths[0], 0),))] for at in places(e.shape)]
        is_traced = all(row.domain and not isinstance(row, Constant) for row in rows)
        if is_traced and e.graph.vector > 1 and lengths[0] <= _MOST_VECTORS * e.graph.vector:
            return Array(e.graph, e.shape, e.dtype, (_fold(e.graph, operation, y) for y in rows))
        if is_traced and e.graph.is_warp and e.dtype in (BOOL, stored_type(e.dtype)):
            totals = (_across_warp(e.graph, operation, y) for y in rows)
            return Array(e.graph, e.shape, e.dtype, totals)
    return _accumulate(e, operation, lengths, lambda at, along: x[merged(at, axes, along)])


def _fold(graph: Graph, operation: str, row: Value) -> Value:
    """Combines a row's vectors, and then that vector's numbers in pairs, which can overlap."""
    (length,), (nothing,) = row.domain, _identity(graph, operation, (), row.dtype).values
    starts = range(0, length, graph.vector)
    vectors = [graph.overrun(row, [i + counter(graph.vector, 0)], nothing) for i in starts]

    def in_pairs(values: list[Value]) -> Value:
        half = len(values) // 2
        if not half:
            return values[0]
        return graph.apply(operation, in_pairs(values[:half]), in_pairs(values[half:]))

    vector = in_pairs(vectors)
    if operation == "add" and row.dtype.kind == "f" and isinstance(vector, Operation):
        return graph.apply("vector_sum", graph.read(vector, 0))
    return in_pairs([graph.at(vector, [i]) for i in range(min(length, graph.vector))])


def _across_warp(graph: Graph, operation: str, row: Value) -> Value:
    (length,), dtype = row.domain, stored_type(row.dtype)
    (nothing,) = _identity(graph, operation, (), row.dtype).values
    numbers, nothing = (graph.apply("convert", x, dtype=dtype) for x in (row, nothing))
    arguments = graph.read(graph.stored(numbers), 0), graph.constant(length, INT), nothing
    return graph.apply("convert", graph.apply(f"warp_{operation}", *arguments), dtype=row.dtype)


def _dot_general(e: Equation, a: Array, b: Array) -> Array:
    summed, batch = e.params["dimension_numbers"]
    shared = len(batch[0])
    split = len(a.shape) - len(summed[0])

    def product(at: Place, along: Place) -> Value:
        factors = []
        for side, (x, free) in enumerate([(a, at[shared:split]), (b, at[split:])]):
            place = merged(free, (*batch[side], *summed[side]), (*at[:shared], *along))
            factors.append(e.graph.apply("convert", x[place], dtype=e.dtype))
        return e.graph.apply("mul", *factors)

    return _accumulate(e, "add", tuple(a.shape[axis] for axis in summed[0]), product)


def _cumulate(e: Equation, x: Array) -> Array:
    operation, axis = _OPERATIONS[e.name.removeprefix("cum")], e.params["axis"]
    graph, length, rest = e.graph, x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]

    def add(along: Place, arrays: list[Array]) -> list[Array]:
        (total, result), i = arrays, length - 1 + along[0] * -1 if e.params["reverse"] else along[0]
        targets = [merged(at, [axis], (i,)) for at in places(rest)]
        sums = [
            graph.apply(operation, y, x[at]) for y, at in zip(total.values, targets, strict=True)
        ]
        return [
            Array(graph, rest, e.dtype, sums),
            result.put(list(zip(targets, sums, strict=True))),
        ]

    return for_each(graph, (length,), add, [_identity(graph, operation, rest, e.dtype), x])[1]


def _arg_extreme(e: Equation, x: Array) -> Array:
    """The first NaN, or else the first of the least or greatest."""
    graph, (axis,) = e.graph, e.params["axes"]

    def row(i: Index) -> Array:
        return Array.tabulate(graph, e.shape, x.dtype, lambda at: x[merged(at, [axis], (i,))])

    def compare(along: Place, best: list[Array]) -> list[Array]:
        number = graph.apply("convert", graph.as_value(along[0]), dtype=e.dtype)
        extremes, numbers = [], []
        for new, old, old_number in zip(
            row(along[0]).values, *(y.values for y in best), strict=True
        ):
            loses = graph.apply("le" if e.name == "argmax" else "ge", new, old, dtype=BOOL)
            stays = graph.apply("or", loses, graph.apply("ne", old, old, dtype=BOOL))
            extremes.append(graph.apply("where", stays, old, new))
            numbers.append(graph.apply("where", stays, old_number, number))
        return [Array(graph, e.shape, x.dtype, extremes), Array(graph, e.shape, e.dtype, numbers)]

    start = [row(0), Array.full(graph, e.shape, e.dtype, 0)]
    return for_each(graph, (x.shape[axis],), compare, start)[1]


def _sort(e: Equation, *operands: Array) -> list[Array]:
    """Each element goes to its rank, the number of those before it. It is stable."""
    graph, axis, keys = e.graph, e.params["dimension"], operands[: e.params["num_keys"]]

    def count(along: Place, ranks: list[Array]) -> list[Array]:
        def add(at: Place) -> Value:
            is_before = graph.apply("lt", *map(graph.as_value, (along[0], at[axis])), dtype=BOOL)
            for key in reversed(keys):
                other, own = key[replaced(at, axis, *along)], key[at]
                is_before = graph.apply("where", _precedes(graph, own, other), no, is_before)
                is_before = graph.apply("or", _precedes(graph, other, own), is_before)
            return graph.apply("add", ranks[0][at], graph.apply("convert", is_before, dtype=INT))

        return [Array.tabulate(graph, e.shape, INT, add)]

    def move(along: Place, results: list[Array]) -> list[Array]:
        def moved(k: int) -> Array:
            def element(at: Place) -> Value:
                source = replaced(at, axis, *along)
                is_here = graph.apply("eq", ranks[source], graph.as_value(at[axis]), dtype=BOOL)
                return graph.apply("where", is_here, operands[k][source], results[k][at])

            return e.tabulate(element, k)

        return [moved(k) for k in range(len(operands))]

    no, length = graph.constant(False, BOOL), (e.shape[axis],)
    (ranks,) = for_each(graph, length, count, [Array.full(graph, e.shape, INT, 0)])
    return for_each(graph, length, move, [Array.full(graph, e.shape, x, 0) for x in e.dtypes])


def _precedes(graph: Graph, a: Value, b: Value) -> Value:
    """NaN comes last."""
    is_not_after = graph.apply("not", graph.apply("ge", a, b, dtype=BOOL))
    return graph.apply("and", is_not_after, graph.apply("eq", a, a, dtype=BOOL))


RULES: dict[str, Rule] = (
    {f"reduce_{x}": _reduce for x in _OPERATIONS}
    | {f"cum{x}": _cumulate for x in ("sum", "prod", "max", "min")}
    | {"dot_general": _dot_general, "argmax": _arg_extreme, "argmin": _arg_extreme, "sort": _sort}
)
