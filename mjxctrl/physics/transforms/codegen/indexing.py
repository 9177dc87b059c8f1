"""Rules for the primitives that read and write at places that may be traced, or out of range."""

import functools
from collections.abc import Sequence

import jax
import numpy as np

from mjxctrl.physics.transforms.codegen.arrays import Array, Place, merged, places
from mjxctrl.physics.transforms.codegen.blocks import for_each
from mjxctrl.physics.transforms.codegen.graph import (
    BOOL,
    INT,
    Graph,
    Index,
    Traced,
    as_index,
    ravel,
)
from mjxctrl.physics.transforms.codegen.nodes import Constant, Shape, Value
from mjxctrl.physics.transforms.codegen.rules import Equation, Rule

_MODE = jax.lax.GatherScatterMode
_SCATTERS = {f"scatter-{x}": x for x in ("add", "sub", "mul", "min", "max")}


def _clamp(graph: Graph, start: Value, last: int) -> tuple[Index, Value]:
    """The nearest index from 0 to `last`, and whether that is `start` itself."""
    zero, end = (graph.constant(x, start.dtype) for x in (0, min(last, np.iinfo(start.dtype).max)))
    clamped = graph.apply("min", graph.apply("max", start, zero), end) if last else zero
    is_inside = graph.apply("eq", clamped, start, dtype=BOOL)
    return as_index(graph.apply("convert", clamped, dtype=INT)), is_inside


def _corner(x: Array, starts: dict[int, Value], window: Shape) -> tuple[list[Index], Value]:
    """Where a window begins once it is moved into the array, and whether it was there already."""
    corner: list[Index] = [0] * len(x.shape)
    is_inside: Value = x.graph.constant(True, BOOL)
    for axis, start in starts.items():
        corner[axis], fits = _clamp(x.graph, start, x.shape[axis] - window[axis])
        is_inside = x.graph.apply("and", is_inside, fits)
    return corner, is_inside


def _moved(corner: Sequence[Index], offsets: Sequence[Index] | dict[int, Index]) -> Place:
    offsets = offsets if isinstance(offsets, dict) else dict(enumerate(offsets))
    return tuple(i + offsets[axis] if axis in offsets else i for axis, i in enumerate(corner))


def _dynamic_slice(e: Equation, x: Array, *starts: Array) -> Array:
    corner, _ = _corner(x, {axis: i[()] for axis, i in enumerate(starts)}, e.shape)
    return e.tabulate(lambda place: x[_moved(corner, place)]).kept()


def _dynamic_update_slice(e: Equation, x: Array, update: Array, *starts: Array) -> Array:
    corner, _ = _corner(x, {axis: i[()] for axis, i in enumerate(starts)}, update.shape)
    targets = (_moved(corner, place) for place in places(update.shape))
    return x.put(list(zip(targets, update.values, strict=True)))


def _locate(
    x: Array, indices: Array, axes: Sequence[Sequence[int]], window: Shape, place: Place
) -> tuple[Place, Value]:
    """The place in `x` of an element of a gather's result or a scatter's update.

    `axes` are the five fields of the dimension numbers, which are alike for the two.
    """
    in_window, collapsed, indexed, batching, index_batching = axes
    batch = [i for axis, i in enumerate(place) if axis not in in_window]
    starts = {axis: indices[(*batch, k)] for k, axis in enumerate(indexed)}
    corner, is_inside = _corner(x, starts, window)
    spanned = [axis for axis in range(len(x.shape)) if axis not in (*collapsed, *batching)]
    offsets = {axis: place[own] for axis, own in zip(spanned, in_window, strict=True)}
    offsets |= {axis: batch[own] for axis, own in zip(batching, index_batching, strict=True)}
    return _moved(corner, offsets), is_inside


def _gather(e: Equation, x: Array, indices: Array) -> Array:
    locate = functools.partial(
        _locate, x, indices, e.params["dimension_numbers"], e.params["slice_sizes"]
    )

    def element(place: Place) -> Value:
        source, is_inside = locate(place)
        if e.params["mode"] != _MODE.FILL_OR_DROP:
            return x[source]
        fill = e.graph.constant(e.params["fill_value"], e.dtype)
        return e.graph.apply("where", is_inside, x[source], fill)

    return e.tabulate(element).kept()


def _scatter(e: Equation, x: Array, indices: Array, updates: Array) -> Array:
    if e.name == "scatter" and e.params["update_jaxpr"] is not None:
        raise NotImplementedError("scatter with a function of its own")
    axes = in_window, collapsed, _, batching, _ = e.params["dimension_numbers"]
    lengths = iter(updates.shape[axis] for axis in in_window)
    window = tuple(
        1 if i in (*collapsed, *batching) else next(lengths) for i in range(len(x.shape))
    )

    def write(x: Array, place: Place) -> tuple[Place, Value]:
        target, is_inside = _locate(x, indices, axes, window, place)
        value = updates[place]
        if e.name in _SCATTERS:
            value = e.graph.apply(_SCATTERS[e.name], x[target], value)
        if e.params["mode"] == _MODE.CLIP or is_inside is e.graph.constant(True, BOOL):
            return target, value
        return target, e.graph.apply("where", is_inside, value, x[target])

    def write_window(batch: Place, arrays: list[Array]) -> list[Array]:
        inner = places(tuple(updates.shape[axis] for axis in in_window))
        return [arrays[0].put([write(arrays[0], merged(batch, in_window, at)) for at in inner])]

    if all(isinstance(i, Constant) for i in indices.values):
        writes = [write(x, place) for place in places(updates.shape)]
        if _count_distinct([ravel(target, x.shape) for target, _ in writes]) == updates.size:
            return x.put(writes)
    return for_each(e.graph, indices.shape[:-1], write_window, [x], is_updating=True)[0]


def _count_distinct(indices: list[Index]) -> int:
    return len({i for x in indices if not isinstance(x, Traced) for i in np.ravel(x).tolist()})


RULES: dict[str, Rule] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    **dict.fromkeys(["scatter", *_SCATTERS], _scatter),
}
