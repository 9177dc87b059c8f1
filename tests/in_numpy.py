"""Runs a traced program with NumPy. For one that runs once, compiling would take far longer."""

import functools

import jax
import numpy as np
import scipy.linalg
from jax.extend import core

from mjxctrl.physics.transforms.platforms import as_on_accelerator


def in_numpy(function):
    """It takes an accelerator's branches, which have the fewest operations."""

    def run(*args):
        with as_on_accelerator(), np.errstate(all="ignore"):
            program, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
            results = _call(program, *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return run


def _call(program, *args):
    jaxpr = getattr(program, "jaxpr", program)
    given = zip(
        [*jaxpr.constvars, *jaxpr.invars], [*getattr(program, "consts", ()), *args], strict=True
    )
    values = {name: np.asarray(x, name.aval.dtype) for name, x in given}

    def read(x):
        return np.asarray(x.val, x.aval.dtype) if isinstance(x, core.Literal) else values[x]

    for equation in jaxpr.eqns:
        name, inputs = equation.primitive.name, [read(x) for x in equation.invars]
        if name in _PLAIN:
            results = _PLAIN[name](*inputs)
        elif name == "scan":
            pairs = zip(equation.outvars, equation.params["jaxpr"].out_avals, strict=True)
            carried = sum(x.aval.shape == y.shape for x, y in pairs)
            results = _scan(equation.params | {"carried": carried}, *inputs)
        elif name in _RULES:
            results = _RULES[name](equation.params, *inputs)
        else:
            results = equation.primitive.bind(*inputs, **equation.params)
        results = results if equation.primitive.multiple_results else [results]
        for out, x in zip(equation.outvars, results, strict=True):
            values[out] = np.asarray(x, out.aval.dtype)
    return [read(x) for x in jaxpr.outvars]


def _while(p, *args):
    tests, steps = p["cond_nconsts"], p["cond_nconsts"] + p["body_nconsts"]
    carry = args[steps:]
    while _call(p["cond_jaxpr"], *args[:tests], *carry)[0]:
        carry = _call(p["body_jaxpr"], *args[tests:steps], *carry)
    return carry


def _scan(p, *args):
    inner = p["jaxpr"].jaxpr
    scanned = sum(x.ndim > y.aval.ndim for x, y in zip(args, inner.invars, strict=True))
    end, carried = len(args) - scanned, p["carried"]
    carry, rows, order = args[end - carried : end], [], -1 if p["reverse"] else 1
    for i in range(p["length"])[::order]:
        results = _call(p["jaxpr"], *args[: end - carried], *carry, *(x[i] for x in args[end:]))
        carry = results[:carried]
        rows.append(results[carried:])
    return [*carry, *(np.stack(x) for x in zip(*rows[::order], strict=True))]


def _linear_solve(p, *args):
    ends = np.cumsum(p["const_lengths"])
    return _call(p["jaxprs"].solve, *args[ends[1] : ends[2]], *args[ends[3] :])


def _broadcast(p, x):
    shape = [1] * len(p["shape"])
    for axis, size in zip(p["broadcast_dimensions"], x.shape, strict=True):
        shape[axis] = size
    return np.broadcast_to(x.reshape(shape), p["shape"])


def _select(which, *cases):
    return np.where(which, *cases[::-1]) if which.dtype == bool else np.choose(which, cases)


def _window(x, starts, sizes):
    starts = np.clip(starts, 0, np.subtract(x.shape, sizes))
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def _update(p, x, update, *starts):
    x = x.copy()
    x[_window(x, starts, update.shape)] = update
    return x


def _gather(p, x, indices):
    """Every index is clamped."""
    numbers, sizes = p["dimension_numbers"], p["slice_sizes"]
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    offsets = dict(
        zip((i for i in range(x.ndim) if i not in dropped), numbers.offset_dims, strict=True)
    )
    rank = indices.ndim - 1 + len(offsets)
    batch = [i for i in range(rank) if i not in numbers.offset_dims]
    for axis, other in zip(
        numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True
    ):
        offsets[axis] = batch[other]
    places = []
    for axis, size in enumerate(sizes):
        place = np.zeros((1,) * rank, int)
        if axis in numbers.start_index_map:
            start = indices[..., numbers.start_index_map.index(axis)]
            place = np.expand_dims(
                np.clip(start, 0, x.shape[axis] - size).astype(int), numbers.offset_dims
            )
        if axis in offsets:
            count = x.shape[axis] if axis in numbers.operand_batching_dims else size
            place = place + np.arange(count).reshape(-1, *(1,) * (rank - offsets[axis] - 1))
        places.append(place)
    return x[tuple(places)]


def _dot(p, a, b):
    (a_summed, b_summed), (a_batch, b_batch) = p["dimension_numbers"]
    shared = dict(zip((*b_summed, *b_batch), (*a_summed, *a_batch), strict=True))
    left, right = range(a.ndim), [shared.get(i, a.ndim + i) for i in range(b.ndim)]
    free = [i for i in (*left, *right) if i not in shared.values()]
    return np.einsum(a, list(left), b, right, [*a_batch, *free])


def _cholesky(a):
    lower = np.zeros_like(a)
    for i in range(a.shape[-1]):  # NumPy's own would raise where this gives NaN.
        column = a[..., i:, i] - (lower[..., i:, :i] * lower[..., i : i + 1, :i]).sum(-1)
        lower[..., i:, i] = column / np.sqrt(column[..., :1])
    return lower


def _triangular_solve(p, a, b):
    assert p["left_side"]
    options = {"trans": int(p["transpose_a"]), "lower": p["lower"], "check_finite": False}
    solve = functools.partial(scipy.linalg.solve_triangular, **options)
    return np.vectorize(solve, signature="(n,n),(n,k)->(n,k)")(a, b)


def _reduction(function):
    return lambda p, x: function(x, tuple(p["axes"]))


def _calling(key):
    return lambda p, *args: _call(p[key], *args)


_PLAIN = {x: getattr(np, x) for x in "add abs sqrt sin cos tan exp expm1 sign floor square".split()}
_PLAIN |= {
    "add_any": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative, "pow": np.power,
    "max": np.maximum, "min": np.minimum, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal, "and": np.bitwise_and,
    "or": np.bitwise_or, "not": np.invert, "atan2": np.arctan2, "acos": np.arccos, "rem": np.fmod,
    "shift_left": np.left_shift, "shift_right_logical": np.right_shift, "cholesky": _cholesky,
    "population_count": np.bitwise_count, "div": np.divide, "rsqrt": lambda x: 1 / np.sqrt(x),
    "convert_element_type": np.asarray, "stop_gradient": np.asarray, "copy": np.asarray,
    "reduce_precision": np.asarray, "optimization_barrier": lambda *xs: xs,
    "select_n": _select,
}  # fmt: skip
_RULES = {
    "while": _while,
    "cond": lambda p, which, *args: _call(p["branches"][which], *args),
    "jit": _calling("jaxpr"),
    "custom_jvp_call": _calling("call_jaxpr"),
    "custom_vmap_call": _calling("call"),
    "deferred": lambda p, *args: _call(jax.make_jaxpr(p["call"].run)(*args), *args),
    "frozen": _calling("call_jaxpr"),
    "remat2": _calling("jaxpr"),
    "closed_call": _calling("call_jaxpr"),
    "eval_jaxpr": _calling("call_jaxpr"),
    "custom_linear_solve": _linear_solve,
    "broadcast_in_dim": _broadcast,
    "reshape": lambda p, x: x.reshape(p["new_sizes"]),
    "squeeze": lambda p, x: x.squeeze(p["dimensions"]),
    "transpose": lambda p, x: x.transpose(p["permutation"]),
    "rev": lambda p, x: np.flip(x, p["dimensions"]),
    "concatenate": lambda p, *xs: np.concatenate(xs, p["dimension"]),
    "stack": lambda p, *xs: np.stack(xs, p["axis"]),
    "unstack": lambda p, x: np.unstack(x, axis=p["axis"]),
    "split": lambda p, x: np.split(x, np.cumsum(p["sizes"])[:-1], p["axis"]),
    "slice": lambda p, x: x[
        tuple(map(slice, p["start_indices"], p["limit_indices"], p["strides"] or [1] * x.ndim))
    ],
    "dynamic_slice": lambda p, x, *starts: x[_window(x, starts, p["slice_sizes"])],
    "dynamic_update_slice": _update,
    "gather": _gather,
    "dot_general": _dot,
    "triangular_solve": _triangular_solve,
    "integer_pow": lambda p, x: x ** p["y"],
    "iota": lambda p: np.indices(p["shape"])[p["dimension"]],
    "argmin": lambda p, x: x.argmin(*p["axes"]),
    "reduce_sum": _reduction(np.sum),
    "reduce_max": _reduction(np.max),
    "reduce_min": _reduction(np.min),
    "reduce_or": _reduction(np.bitwise_or.reduce),
    "reduce_and": _reduction(np.bitwise_and.reduce),
}
