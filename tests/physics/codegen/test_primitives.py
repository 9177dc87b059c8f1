"""Each primitive's generated code against JAX, on axes that are unrolled and on those that loop."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend import core

from mjxctrl.physics.transforms.codegen import interpreter
from mjxctrl.physics.transforms.codegen.targets import CPU, THREAD, WARP
from mjxctrl.physics.transforms.derivatives import (
    Mode,
    differentiating,
    frozen,
    recomputed,
    solve_linear,
)
from tests.physics.codegen.support import assert_same, run_by_jax, run_natively, trace
from tests.support import quick_only

LONG = THREAD.longest_unrolled + 1
SHAPES = [(3, 4), (LONG, 2), (2, 35), (LONG, LONG + 1)]
REALS = [0, -0.0, 1, -1, 0.3, 0.5, -0.5, 1.5, 2.5, -7.25, 3e9, -3e19, np.inf, -np.inf, np.nan]

OF_ONE_REAL = """sqrt cbrt rsqrt exp exp2 expm1 log log1p sin cos tan asin acos atan sinh cosh tanh
    logistic floor ceil round neg abs sign square is_finite stop_gradient""".split()
OF_TWO = "add sub mul div rem max min lt le gt ge eq ne".split()
OF_BITS = """bitwise_and bitwise_or bitwise_xor shift_left shift_right_logical
    shift_right_arithmetic""".split()


def of_reals(a, b):
    return {
        **{name: getattr(lax, name)(a) for name in OF_ONE_REAL},
        **{name: getattr(lax, name)(a, b) for name in [*OF_TWO, "atan2", "pow"]},
        "round to even": jnp.round(a),
        "powers": [lax.integer_pow(a, n) for n in (-1, 0, 2, 5)],
        "clamp": lax.clamp(-jnp.ones_like(a), a, jnp.abs(b)),
        "converted": [a.astype(x) for x in (bool, "int8", "int32", "uint32", "float32")],
        "with constants": [0 * a, 1 * a, a + 0, a / 1, jnp.where(a > b, a, a)],
    }


def of_integers(a, b):
    return {
        **{name: getattr(lax, name)(a, b) for name in OF_TWO + OF_BITS},
        **{name: getattr(lax, name)(a) for name in ("bitwise_not", "population_count", "sign")},
        "others": [-a, abs(a), a // b, a % b, a**3, a & 0, a | 0, a * 0],
        "flags": [~(a > b), (a > b) ^ (a > 1), (a > b) & True, (a > b) | True],
        "converted": [a.astype(x) for x in (bool, "uint8", "int32", "float32")],
        "chosen": lax.select_n((a % 3).astype("int32"), a, b, a + b),
    }


def moves(x, y, i):
    return {
        "reshaped": [x.T.ravel(), x.reshape(x.shape[::-1]), lax.reshape(x, (x.size,), (1, 0))],
        "broadcast": [x[:, None] + y[:2], jnp.tile(x, (2, 1)), jnp.squeeze(x[:1])],
        "sliced": [x[1:, ::2], x[::-1], x[:0], jnp.split(x, [1], 1), jnp.unstack(x)],
        "joined": [jnp.vstack([x, y[:1], y]), jnp.stack([x, y], 1), jnp.hstack([x, x[:, :0]])],
        "padded": lax.pad(x, y[0, 0], [(2, -1, 1), (-1, 3, 0)]),
        "filled": [jnp.pad(x * y, [(0, 0), (0, n)], constant_values=7) for n in (1, 20)],
        "shuffled": (x * y).ravel()[np.random.default_rng(0).integers(x.size, size=50)] + 1,
        "blank": lax.empty(x.shape, x.dtype).at[1].set(y[0])[1],
        "made": [lax.broadcasted_iota(i.dtype, x.shape, 1), jnp.eye(len(x)), jnp.copy(x)],
    }


def indexing(x, y, i):
    rows, repeats = i[:, 0], np.array([1, 0, 1])
    results = {
        "window": lax.dynamic_slice(x, i[0, :2], (2, 1)),
        "updated": [lax.dynamic_update_slice(x, y[:2, :1], i[0, :2]), x],
        "along": jnp.take_along_axis(x, i, 0),
        "batched": jax.vmap(lambda row, k: row.at[k].add(row[k]))(x, rows),
        "repeated": [x[repeats], x.at[repeats].add(y[0]), x.at[repeats[:2]].set(y[:2])],
    }
    for mode in ("clip", "fill"):
        at = functools.partial(
            lambda mode, name, *args: getattr(x.at[rows], name)(*args, mode=mode), mode
        )
        results[mode] = [at("get"), at("set", y[0]), x.at[i, i[::-1]].get(mode=mode)]
        results[mode] += [at(name, y) for name in ("add", "subtract", "multiply", "min", "max")]
    return results


def reductions(x, y, i):
    names = "sum min max argmin argmax cumsum sort argsort".split()
    return {
        **{name: [getattr(jnp, name)(x, axis) for axis in (0, 1)] for name in names},
        "whole": [i.sum(), i.prod(), (i > -9).all(), (i > 9).any(1), x[:0].sum(0)],
        "running": [lax.cummax(x, 0, reverse=True), lax.cummin(x, 1), lax.cumprod(i, 0)],
        "two keys": lax.sort((i % 2, x, y), 0, num_keys=2),
        "products": [x @ y.T, x.T @ y, jnp.einsum("ij,ij->i", x, y)],
    }


@jax.custom_vjp
def doubled(x):
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, x: (2 * x,))


def control(x, y, i):
    def swap_rows(k, pair):
        a, b = pair
        return b.at[k].set(a[k - 1]), a.at[k].add(b[0])

    return {
        "while": lax.fori_loop(0, i[0, 0], swap_rows, (x, y)),
        "fixed": lax.fori_loop(0, len(x), swap_rows, (x, x)),
        "scan": lax.scan(lambda a, b: (a + b, a - b), y[0], x, reverse=True),
        "switch": lax.switch(i[0, 1], [lambda: x, lambda: x.at[i[1, 1]].set(1), lambda: -y]),
        "calls": [jax.nn.relu(x), doubled(x), jax.checkpoint(jnp.negative)(x)],
        "barrier": lax.optimization_barrier((x, i)),
        "derivative": jax.jvp(lambda x: x * x, (x,), (y,)),
    }


def derivatives(x, y, i):
    def function(x):
        @recomputed
        def step(k, x):
            held = frozen(lambda: lax.fori_loop(0, i[0, 0], lambda _, x: -x, x))
            x = lax.cond(k < i[0, 1], lambda: x * held * x, lambda: x + y)
            return solve_linear(lambda x: 2 * x, x, lambda x: x / 2)

        with differentiating(Mode.REVERSE):
            return lax.fori_loop(0, 2, step, x)

    x = jnp.nan_to_num(x)
    integers = jax.jvp(lambda i: jnp.tile(i, 2) + 0.5, (i,), (np.zeros(i.shape, jax.float0),))
    return jax.vjp(function, x)[1](y), integers, lax.reduce_precision(x, 8, 23)


ON_ARRAYS = [moves, indexing, reductions, control, derivatives]


def pairs(numbers, dtype):
    return np.array(list(itertools.product(numbers, repeat=2)), object).astype(dtype).T


def integers(dtype):
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
    return [x for x in (0, 1, -1, 2, 7, -7, bits - 1, bits, low, high) if x >= low]


def arrays(shape, count=6):
    """Whole numbers, whose sums are exact, with NaN in some. Many indices are out of range."""
    rng = np.random.default_rng(0)
    x, y = rng.integers(-3, 4, (2, count, *shape)).astype(np.float32)
    x[::2][rng.random(x[::2].shape) < 0.1] = np.nan
    i = rng.integers(-2 * max(shape), 2 * max(shape), x.shape, np.int32)
    i[0, 1:], i[1, 1:] = 2**31 - 1, -(2**31)
    return x, y, i


def check_traced_and_folded(function, a, b, roundings):
    """What is known while generating is folded by NumPy, which must agree too."""
    expected = run_by_jax(function, a[None], b[None])
    assert_same(run_natively(function, a[None], b[None]), expected, roundings)
    known = run_natively(lambda _: jax.jit(function)(a, b), a[None])
    assert_same(known, expected, roundings)


def test_functions_of_reals(precision):
    check_traced_and_folded(of_reals, *pairs(REALS, precision), roundings=8)


@pytest.mark.parametrize(
    "dtype", quick_only("int8 uint8 int16 int32 uint32 int64 uint64".split(), ["int32", "uint8"])
)
def test_functions_of_integers(dtype, float64):
    check_traced_and_folded(of_integers, *pairs(integers(dtype), dtype), roundings=0)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("function", ON_ARRAYS)
def test_functions_of_arrays(function, shape):
    expected = run_by_jax(function, *arrays(shape))
    for target in (CPU, THREAD, WARP) if max(shape) >= LONG else (CPU,):
        assert_same(run_natively(function, *arrays(shape), target=target), expected)


def test_no_index_leaves_its_array_and_nothing_is_undefined():
    def function(*args):
        return [f(*args) for f in ON_ARRAYS], of_integers(args[2][0], args[2][1])

    given, flags = (
        arrays((LONG, 2)),
        ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover"],
    )
    assert_same(run_natively(function, *given, flags=flags), run_by_jax(function, *given))


def test_every_rule_is_tested():
    def names(jaxpr):
        inner = (y for x in jaxpr.eqns for y in core.jaxprs_in_params(x.params))
        return {x.primitive.name for x in jaxpr.eqns}.union(*map(names, inner))

    cases = [(of_reals, pairs([1], "float32")), (of_integers, pairs([1], "int32"))]
    cases += [(function, arrays(SHAPES[0])) for function in ON_ARRAYS]
    tested = set().union(*(names(trace(f, *args).lojax.jaxpr.jaxpr) for f, args in cases))
    # Which of these JAX makes differs from release to release.
    varying = "closed_call eval_jaxpr empty empty2 reshard stack unstack tile".split()
    assert set(interpreter._RULES) - tested <= set(varying)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lax.erf, "the primitive 'erf'"),
        (lambda x: lax.cond(x[0] > 0, lax.lgamma, lax.neg, x), "the primitive 'lgamma'"),
        (lambda x: x.astype("float16"), "float16"),
        (lambda x: jnp.asarray(x).at[0].apply(jnp.sin), "scatter with a function"),
    ],
)
def test_what_cannot_be_written_is_refused_by_name(function, cause):
    with pytest.raises(ValueError, match=f'{cause}.*backend="mjx"'):
        run_natively(function, np.ones((1, 3), np.float32))
