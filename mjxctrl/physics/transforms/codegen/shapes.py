"""Rules for the primitives that move elements to places that are known."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from mjxctrl.physics.transforms.codegen.arrays import (
    Array,
    Place,
    merged,
    places,
    replaced,
)
from mjxctrl.physics.transforms.codegen.graph import Index, counters, ravel
from mjxctrl.physics.transforms.codegen.nodes import Memory, Operation, Read, Shape, Value, is_long
from mjxctrl.physics.transforms.codegen.padding import padded, row_axis
from mjxctrl.physics.transforms.codegen.rules import Equation, Rule


def _reshape(e: Equation, x: Array) -> Array:
    if order := e.params.get("dimensions"):
        x = _transposed(x, order)
    if _lengths(x.shape) == _lengths(e.shape):
        return Array(e.graph, e.shape, e.dtype, x.values, x.memory)

    def element(place: Place) -> Value:
        flat = ravel(place, e.shape)
        assert isinstance(flat, int | np.ndarray)
        along = [np.asarray(i) for i in np.unravel_index(flat, x.shape)]
        return x[[int(i.flat[0]) if np.ptp(i) == 0 else i for i in along]]

    is_moved = isinstance(x.memory, Memory) and _rows(x.shape) != _rows(e.shape)
    values = map(element, places(e.shape))
    return Array(e.graph, e.shape, e.dtype, values, None if is_moved else x.memory)


def _rows(shape: Shape) -> tuple[int, int] | None:
    """Shapes of one size that agree in this have the same layout."""
    axis = row_axis(shape)
    return None if axis is None else (shape[axis], math.prod(shape[axis + 1 :]))


def _lengths(shape: Shape) -> list[int]:
    """Shapes that agree in these have the same values in the same order."""
    runs = itertools.groupby((n for n in shape if n != 1), is_long)
    return [n for long, run in runs for n in (run if long else [-math.prod(run)])]


def _broadcast(e: Equation, x: Array) -> Array:
    axes = e.params["broadcast_dimensions"]
    if x.size == math.prod(e.shape) and list(axes) == sorted(axes):
        return _reshape(e, x)
    pairs = list(zip(axes, x.shape, strict=True))
    return e.tabulate(lambda place: x[[place[axis] if n > 1 else 0 for axis, n in pairs]])


def _transposed(x: Array, order: Sequence[int]) -> Array:
    shape, inverse = tuple(x.shape[axis] for axis in order), np.argsort(order)
    result = Array.tabulate(x.graph, shape, x.dtype, lambda place: x[[place[i] for i in inverse]])
    moved = [axis for axis in order if x.shape[axis] > 1]
    return Array(
        x.graph, shape, x.dtype, result.values, x.memory if moved == sorted(moved) else None
    )


def _view(source: Callable[[Equation, Array, int, Index], Index]) -> Rule:
    """For a primitive that maps the index on each axis by itself."""

    def rule(e: Equation, x: Array) -> Array:
        return e.tabulate(lambda at: x[[source(e, x, *y) for y in enumerate(at)]]).kept()

    return rule


@_view
def _slice(e: Equation, x: Array, axis: int, i: Index) -> Index:
    start, strides = int(e.params["start_indices"][axis]), e.params["strides"]
    stride = int(strides[axis]) if strides else 1
    return i if (start, stride) == (0, 1) else start + i * stride


@_view
def _reverse(e: Equation, x: Array, axis: int, i: Index) -> Index:
    return x.shape[axis] - 1 + i * -1 if axis in e.params["dimensions"] else i


@_view
def _tile(e: Equation, x: Array, axis: int, i: Index) -> Index:
    assert isinstance(i, int | np.ndarray)
    return i % x.shape[axis]


def _split(e: Equation, x: Array) -> list[Array]:
    axis, starts = e.params["axis"], np.cumsum([0, *e.params["sizes"]]).tolist()

    def part(k: int) -> Array:
        return e.tabulate(lambda at: x[replaced(at, axis, starts[k] + at[axis])], k)

    return [part(k) for k in range(len(e.shapes))]


def _unstack(e: Equation, x: Array) -> list[Array]:
    axis = e.params["axis"]

    def part(k: int) -> Array:
        return e.tabulate(lambda at: x[merged(at, [axis], (k,))], k)

    return [part(k) for k in range(len(e.shapes))]


def _concatenate(e: Equation, *parts: Array) -> Array:
    axis = e.params["dimension"] if e.name == "concatenate" else e.params["axis"]
    if e.name == "stack":
        shape = (*e.shape[:axis], 1, *e.shape[axis + 1 :])
        parts = tuple(Array(e.graph, shape, e.dtype, x.values) for x in parts)
    result, start = Array.full(e.graph, e.shape, e.dtype, 0), 0
    if is_long(e.shape[axis]) and any(x.numbers is None for x in parts):
        if whole := [x for x in parts if x.shape == e.shape]:
            return whole[0]
        result = Array.in_memory(e.graph, e.shape, result.blank())
    writes: dict[int, list[tuple[Place, Value]]] = {}  # By the length of their loop on the axis.
    for x in parts:
        length = x.shape[axis]
        moved = (replaced(at, axis, start + at[axis]) for at in places(x.shape))
        writes.setdefault(length * is_long(length), []).extend(zip(moved, x.values, strict=True))
        start += length
    for together in writes.values():
        result = result.put(together)
    return result


def _pad(e: Equation, x: Array, padding: Array) -> Array:
    """Negative padding crops."""
    if length := _filled_length(e, x):
        rows = (
            e.graph.overrun(y, counters((*y.domain[:-1], length)), padding[()]) for y in x.values
        )
        return Array(e.graph, e.shape, e.dtype, rows)
    sources, targets = [], []
    for (low, _, gap), n, length in zip(e.params["padding_config"], x.shape, e.shape, strict=True):
        target = low + (gap + 1) * np.arange(n)
        sources.append(np.flatnonzero((target >= 0) & (target < length)))
        targets.append(target[sources[-1]])

    def among(indices: list[np.ndarray], place: Place) -> Place:
        chosen = (along[i] for along, i in zip(indices, place, strict=True))  # type: ignore[index]
        return tuple(i if i.ndim else int(i) for i in chosen)

    inside = places(tuple(map(len, sources)))
    filled = e.tabulate(lambda _: padding[()])
    return filled.put([(among(targets, at), x[among(sources, at)]) for at in inside])


def _filled_length(e: Equation, x: Array) -> int | None:
    """The new length of traced rows, if it only adds to their ends and they have room for that."""
    axis, loops = row_axis(x.shape), tuple(filter(is_long, x.shape))
    if axis is None or e.shape[axis] > padded(x.shape[axis], e.graph.vector):
        return None
    config = enumerate(e.params["padding_config"])
    if any(low or gap or (high < 0 if i == axis else high) for i, (low, high, gap) in config):
        return None
    is_traced = all(isinstance(y, Operation | Read) and y.domain == loops for y in x.values)
    return e.shape[axis] if is_traced else None


def _squeeze(e: Equation, x: Array) -> Array:
    return Array(e.graph, e.shape, e.dtype, x.values, x.memory)


def _transpose(e: Equation, x: Array) -> Array:
    return _transposed(x, e.params["permutation"])


def _iota(e: Equation) -> Array:
    return e.tabulate(lambda at: e.graph.constant(np.asarray(at[e.params["dimension"]]), e.dtype))


RULES: dict[str, Rule] = {
    "reshape": _reshape,
    "squeeze": _squeeze,
    "broadcast_in_dim": _broadcast,
    "transpose": _transpose,
    "slice": _slice,
    "rev": _reverse,
    "tile": _tile,
    "split": _split,
    "unstack": _unstack,
    "concatenate": _concatenate,
    "stack": _concatenate,
    "pad": _pad,
    "iota": _iota,
}
