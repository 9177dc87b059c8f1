"""Rules for the primitives that act on each element by itself."""

from collections.abc import Callable

import jax

from mjxctrl.physics.transforms.codegen import operations
from mjxctrl.physics.transforms.codegen.arrays import Array, places
from mjxctrl.physics.transforms.codegen.graph import BOOL
from mjxctrl.physics.transforms.codegen.nodes import Shape, Value
from mjxctrl.physics.transforms.codegen.rules import Equation, Rule


def _rule(element: Callable[..., Value]) -> Rule:
    """`element` takes the equation and one value of each operand."""

    def rule(e: Equation, *operands: Array) -> Array:
        columns = zip(*(_broadcast(x, e.shape) for x in operands), strict=True)
        return Array(e.graph, e.shape, e.dtype, (element(e, *values) for values in columns))

    return rule


def _broadcast(x: Array, shape: Shape) -> list[Value]:
    if x.shape == shape:
        return x.values
    if x.size == 1:
        return x.values * len(places(shape))
    return [
        x[[i if n > 1 else 0 for i, n in zip(at, x.shape, strict=True)]] for at in places(shape)
    ]


def _convert(e: Equation, x: Value) -> Value:
    return e.graph.apply("convert", x, dtype=e.dtype)


def _select(e: Equation, which: Value, result: Value, *others: Value) -> Value:
    for number, case in enumerate(others, 1):
        is_chosen = which
        if which.dtype != BOOL:
            is_chosen = e.graph.apply(
                "ge", which, e.graph.constant(number, which.dtype), dtype=BOOL
            )
        result = e.graph.apply("where", is_chosen, case, result)
    return result


def _integer_power(e: Equation, x: Value) -> Value:
    one = e.graph.constant(1, e.dtype)
    result: Value = one
    for bit in f"{abs(e.params['y']):b}":
        result = e.graph.apply("mul", result, result)
        result = e.graph.apply("mul", result, x) if bit == "1" else result
    return e.graph.apply("div", one, result) if e.params["y"] < 0 else result


def _round(e: Equation, x: Value) -> Value:
    is_to_even = e.params["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN
    return e.graph.apply("round_to_even" if is_to_even else "round_away", x)


_ELEMENTS: dict[str, Callable[..., Value]] = dict.fromkeys(
    operations.PRIMITIVES, lambda e, *xs: e.graph.apply(e.name, *xs, dtype=e.dtype)
) | {
    "add_any": lambda e, a, b: e.graph.apply("add", a, b),
    "mul": lambda e, a, b: e.graph.apply("mul", _convert(e, a), _convert(e, b)),
    "pow": lambda e, a, b: e.graph.apply("pow", a, _convert(e, b)),
    "square": lambda e, x: e.graph.apply("mul", x, x),
    "clamp": lambda e, low, x, high: e.graph.apply("min", e.graph.apply("max", x, low), high),
    "convert_element_type": _convert,
    "select_n": _select,
    "integer_pow": _integer_power,
    "round": _round,
}

RULES = {name: _rule(element) for name, element in _ELEMENTS.items()}
