"""Runs a jaxpr on the graph's arrays. The rules for calls, loops and branches are here."""

import functools
from collections.abc import Sequence
from typing import cast

import numpy as np
from jax.dtypes import float0
from jax.extend import core

from mjxctrl.errors import UsageError
from mjxctrl.physics.transforms.codegen import blocks, elementwise, indexing, reductions, shapes
from mjxctrl.physics.transforms.codegen.arrays import Array, places
from mjxctrl.physics.transforms.codegen.blocks import Arrays
from mjxctrl.physics.transforms.codegen.graph import BOOL, Graph, Index
from mjxctrl.physics.transforms.codegen.nodes import (
    Constant,
    Shape,
    Value,
    is_long,
    longest_unrolled,
)
from mjxctrl.physics.transforms.codegen.operations import C_TYPES
from mjxctrl.physics.transforms.codegen.rules import Equation, Params, Rule

_LARGEST_UNROLLED = 200  # Equations in a loop's body.
_CALLS = (
    "jit", "closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call", "remat2", "frozen",
)  # fmt: skip
# Inside `jax.shard_map`, JAX reshards constants to the mesh, which is nothing to one environment.
_IDENTITIES = "copy", "stop_gradient", "optimization_barrier", "reshard"


def run(graph: Graph, program: core.ClosedJaxpr | core.Jaxpr, arguments: Sequence[Array]) -> Arrays:
    jaxpr, consts = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    arrays = dict(zip(jaxpr.invars, arguments, strict=True))
    for variable, x in zip(jaxpr.constvars, consts, strict=True):
        arrays[variable] = _known(graph, variable, x)

    def read(atom: core.Var | core.Literal) -> Array:
        return _known(graph, atom, atom.val) if isinstance(atom, core.Literal) else arrays[atom]

    for equation in jaxpr.eqns:
        name, types = equation.primitive.name, [type_of(x) for x in equation.outvars]
        if name not in _RULES:
            raise _refusal(f"the primitive {name!r}")
        params = cast(Params, equation.params)
        e = Equation(graph, name, params, [x for x, _ in types], [x for _, x in types])
        try:
            results = _RULES[name](e, *map(read, equation.invars))
        except NotImplementedError as error:
            raise _refusal(str(error)) from None
        results = results if isinstance(results, list) else [results]
        arrays.update(zip(equation.outvars, results, strict=True))
    return [read(x) for x in jaxpr.outvars]


def type_of(atom: core.Var | core.Literal) -> tuple[Shape, np.dtype]:
    shape, dtype = atom.aval.shape, atom.aval.dtype  # type: ignore[attr-defined]
    if dtype == float0:  # The tangent of an integer, which has no value.
        return shape, BOOL
    if dtype.name not in C_TYPES:
        raise _refusal(f"numbers of the type {dtype.name}")
    return shape, dtype


def _known(graph: Graph, atom: core.Var | core.Literal, numbers: object) -> Array:
    shape, dtype = type_of(atom)
    is_void = np.asarray(numbers).dtype == float0
    return Array.known(graph, np.zeros(shape, dtype) if is_void else np.asarray(numbers, dtype))


def _refusal(what: str) -> UsageError:
    return UsageError(f'The kernel backend cannot write {what} as C++. Use backend="mjx".')


def _call(e: Equation, *operands: Array) -> Arrays:
    return run(e.graph, _callee(e.params), operands)


def _callee(params: Params) -> core.ClosedJaxpr:
    return params["jaxpr"] if "jaxpr" in params else params["call_jaxpr"]


def _linear_solve(e: Equation, *operands: Array) -> Arrays:
    """Its operands are those that each of its four programs closes over, and then the vectors."""
    ends = np.cumsum(e.params["const_lengths"])
    own = [*operands[ends[1] : ends[2]], *operands[ends[3] :]]
    return run(e.graph, e.params["jaxprs"][2], own)


def _reduce_precision(e: Equation, x: Array) -> Array:
    """`jax.checkpoint` marks what it saves by rounding that to the precision that it has."""
    own = np.finfo(x.dtype)
    if e.params["exponent_bits"] < own.nexp or e.params["mantissa_bits"] < own.nmant:
        raise NotImplementedError("the primitive 'reduce_precision'")
    return x


def _while(e: Equation, *operands: Array) -> Arrays:
    graph, condition, body = e.graph, e.params["cond_jaxpr"], e.params["body_jaxpr"]
    first, second = e.params["cond_nconsts"], e.params["cond_nconsts"] + e.params["body_nconsts"]

    def goes_on(arrays: Arrays) -> Value:
        return run(graph, condition, [*operands[:first], *arrays])[0][()]

    def trip(arrays: Arrays) -> Arrays:
        return run(graph, body, [*operands[first:second], *arrays])

    arrays = list(operands[second:])
    for trips in range(longest_unrolled.get() + 1):
        enters = goes_on(arrays)
        if not isinstance(enters, Constant):
            break
        if not enters.numbers:
            return arrays
        if trips == longest_unrolled.get() or _size(body) > _LARGEST_UNROLLED:
            break
        arrays = trip(arrays)
    return blocks.block(graph, enters, goes_on, trip, arrays, _are_updated(body))


def _scan(e: Equation, *operands: Array) -> Arrays:
    graph, body, length = e.graph, e.params["jaxpr"], e.params["length"]
    # What is scanned over and what is stacked have one axis more than in the body.
    scanned = sum(x.shape != y.shape for x, y in zip(operands, body.in_avals, strict=True))
    carried = sum(x == y.shape for x, y in zip(e.shapes, body.out_avals, strict=True))
    end = len(operands) - scanned

    def trip(number: Index, arrays: Arrays) -> Arrays:
        i = length - 1 + number * -1 if e.params["reverse"] else number

        def row(x: Array) -> Array:
            return Array.tabulate(graph, x.shape[1:], x.dtype, lambda at: x[(i, *at)])

        given = [*operands[: end - carried], *arrays[:carried], *map(row, operands[end:])]
        results = run(graph, body, given)
        return results[:carried] + [
            stack.put([((i, *at), y) for at, y in zip(places(x.shape), x.values, strict=True)])
            for stack, x in zip(arrays[carried:], results[carried:], strict=True)
        ]

    arrays = [*operands[end - carried : end], *_zeros(e)[carried:]]
    if length > 1 and (is_long(length) or _size(body) > _LARGEST_UNROLLED):
        are_updated = _are_updated(body)[:carried] + [True] * (len(arrays) - carried)
        return blocks.repeat(graph, length, trip, arrays, are_updated)
    for number in range(length):
        arrays = trip(number, arrays)
    return arrays


def _cond(e: Equation, which: Array, *operands: Array) -> Arrays:
    graph, index, results = e.graph, which[()], _zeros(e)
    if isinstance(index, Constant):
        return run(graph, e.params["branches"][int(index.numbers)], operands)
    for number, branch in enumerate(e.params["branches"]):
        enters = graph.apply("eq", index, graph.constant(number, index.dtype), dtype=BOOL)
        body = functools.partial(lambda branch, _: run(graph, branch, operands), branch)
        results = blocks.block(graph, enters, None, body, results, [False] * len(results))
    return results


def _empty(e: Equation) -> Arrays:
    if not any(map(is_long, e.shape)) or 0 in e.shape:
        return _zeros(e)
    return [Array.in_memory(e.graph, e.shape, e.graph.blank(e.dtype, e.graph.room_for(e.shape)))]


def _zeros(e: Equation) -> Arrays:
    return [Array.full(e.graph, *x, 0) for x in zip(e.shapes, e.dtypes, strict=True)]


def _size(program: core.ClosedJaxpr | core.Jaxpr) -> int:
    equations = program.eqns
    return len(equations) + sum(
        _size(y) for x in equations for y in core.jaxprs_in_params(x.params)
    )


def _are_updated(program: core.ClosedJaxpr | core.Jaxpr) -> list[bool]:
    """For each result, whether it comes from an update in place."""
    jaxpr, updated = getattr(program, "jaxpr", program), set[core.Var]()
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, cast(Params, equation.params)
        if name == "dynamic_update_slice":
            updated.update(equation.outvars)
        elif name in ("while", "scan", *_CALLS):
            flags = _are_updated(params["body_jaxpr"] if name == "while" else _callee(params))
            updated.update(x for x, flag in zip(equation.outvars, flags, strict=True) if flag)
    return [isinstance(x, core.Var) and x in updated for x in jaxpr.outvars]


_RULES: dict[str, Rule] = {
    **elementwise.RULES,
    **shapes.RULES,
    **indexing.RULES,
    **reductions.RULES,
    **dict.fromkeys(_CALLS, _call),
    **dict.fromkeys(_IDENTITIES, lambda e, *x: list(x)),
    **dict.fromkeys(("empty", "empty2"), _empty),
    "custom_linear_solve": _linear_solve,
    "reduce_precision": _reduce_precision,
    "while": _while,
    "scan": _scan,
    "cond": _cond,
}
