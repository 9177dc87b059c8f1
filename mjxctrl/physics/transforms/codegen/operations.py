"""The operations on single numbers: each in C++, and in NumPy for numbers that are known.

They are named as JAX's primitives, and mean what XLA's do. `prelude.h` has the C++ functions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

C_TYPES = {"bool": "bool", "float32": "float", "float64": "double"} | {
    f"{kind}{bits}": f"{kind}{bits}_t" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


class Definition(NamedTuple):
    code: str
    fold: Callable[..., np.ndarray] | None = None
    integer_code: str | None = None  # Where C++'s own operator is undefined for some integers.
    is_call: bool = False  # Of a library's function, which keeps its loop from being vectorised.


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else np.where(b == 0, ~(a & 0), (a - np.fmod(a, b)) // b)


def _sign(x: np.ndarray) -> np.ndarray:
    return np.where(x == 0, x, np.sign(x))


def _remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((b == 0) & (a.dtype.kind != "f"), a, np.fmod(a, b))


def _unsigned(x: np.ndarray) -> np.ndarray:
    return x.astype(f"u{x.itemsize}")


def _signed(x: np.ndarray) -> np.ndarray:
    return x.astype(f"i{x.itemsize}")


def convert(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A real that is beyond an integer type becomes its nearest end, and NaN becomes zero."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    low, high = dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
    inside = np.where((low < x) & (x < high), x, 0).astype(dtype)
    return np.where(x <= low, low, np.where(x >= high, high, inside))


_OF_MATH_H = {
    "cbrt": np.cbrt,
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "floor": np.floor,
    "ceil": np.ceil,
}

PRIMITIVES = {
    name: Definition(f"std::{name}({{0}})", x, is_call=True) for name, x in _OF_MATH_H.items()
} | {
    "sqrt": Definition("std::sqrt({0})", np.sqrt),
    "add": Definition("{0} + {1}", np.add, "add_({0}, {1})"),
    "sub": Definition("{0} - {1}", np.subtract, "sub_({0}, {1})"),
    "mul": Definition("{0} * {1}", np.multiply, "mul_({0}, {1})"),
    "div": Definition("{0} / {1}", _divide, "div_({0}, {1})"),
    "rem": Definition("std::fmod({0}, {1})", _remainder, "rem_({0}, {1})"),
    "neg": Definition("-{0}", np.negative, "neg_({0})"),
    "abs": Definition("std::fabs({0})", np.abs, "abs_({0})"),
    "sign": Definition("sign_({0})", _sign),
    "max": Definition("max_({0}, {1})", np.maximum),
    "min": Definition("min_({0}, {1})", np.minimum),
    "rsqrt": Definition("1 / std::sqrt({0})", lambda x: 1 / np.sqrt(x)),
    "logistic": Definition("1 / (1 + std::exp(-{0}))", is_call=True),
    "pow": Definition("std::pow({0}, {1})", np.power, is_call=True),
    "atan2": Definition("std::atan2({0}, {1})", np.arctan2, is_call=True),
    "is_finite": Definition("{0} - {0} == 0", np.isfinite),
    "lt": Definition("{0} < {1}", np.less),
    "le": Definition("{0} <= {1}", np.less_equal),
    "gt": Definition("{0} > {1}", np.greater),
    "ge": Definition("{0} >= {1}", np.greater_equal),
    "eq": Definition("{0} == {1}", np.equal),
    "ne": Definition("{0} != {1}", np.not_equal),
    "and": Definition("{0} & {1}", np.bitwise_and),
    "or": Definition("{0} | {1}", np.bitwise_or),
    "xor": Definition("{0} ^ {1}", np.bitwise_xor),
    "not": Definition("not_({0})", np.invert),
    "shift_left": Definition("shift_left({0}, {1})", lambda a, b: _unsigned(a) << _unsigned(b)),
    "shift_right_logical": Definition(
        "shift_right_logical({0}, {1})", lambda a, b: _unsigned(a) >> _unsigned(b)
    ),
    "shift_right_arithmetic": Definition(
        "shift_right_arithmetic({0}, {1})", lambda a, b: _signed(a) >> _signed(b)
    ),
    "population_count": Definition("count_ones({0})", lambda x: np.bitwise_count(_unsigned(x))),
}


def _across_warp(combine: Definition) -> Definition:
    """Of a row's first number, its length, and the result for a row of no numbers."""

    def call(code: str) -> str:
        function = "[]({type} a, {type} b) {{ return " + code.format("a", "b") + "; }}"
        return "across_warp({0}, {1}, {2}, lane, " + function + ")"

    return Definition(call(combine.code), None, call(combine.integer_code or combine.code))


DEFINITIONS = PRIMITIVES | {
    **{f"warp_{x}": _across_warp(PRIMITIVES[x]) for x in ("add", "mul", "max", "min", "and", "or")},
    "copy": Definition("{0}", np.copy),
    "convert": Definition("convert<{type}>({0})"),  # `convert` folds it.
    "where": Definition("where_({0}, {1}, {2})", np.where),
    "vector_sum": Definition("vector_sum({0})"),
    "round_to_even": Definition("std::rint({0})", np.rint),
    "round_away": Definition("std::round({0})"),
}
