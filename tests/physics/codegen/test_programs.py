"""Random programs against JAX. They are on integers, so that results must be exactly equal.

A program is a list of steps, each of which reads two earlier arrays and adds one or two. Old arrays
stay in use after their updates, which is what makes updating in place hard.
"""

import hypothesis
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st
from jax import lax

from mjxctrl.physics.transforms.codegen.targets import CPU, THREAD, WARP
from tests.physics.codegen.support import assert_same, run_by_jax, run_natively
from tests.physics.codegen.test_primitives import LONG

OPERATIONS = {
    "add": lambda a, b, k: a + 3 * b,
    "choose": lambda a, b, k: jnp.where(a > b, a, k),
    "reverse": lambda a, b, k: a[::-1],
    "roll": lambda a, b, k: jnp.roll(a, 1, 1),
    "reshape": lambda a, b, k: a.T.reshape(a.shape),
    "constant": lambda a, b, k: jnp.arange(a.size, dtype=a.dtype).reshape(a.shape),
    "sum": lambda a, b, k: a - b.sum(0),
    "cumsum": lambda a, b, k: jnp.cumsum(a, 1),
    "product": lambda a, b, k: a @ (b.T @ b),
    "sort": lambda a, b, k: jnp.sort(a, 0),
    "row": lambda a, b, k: jnp.broadcast_to(a[k], a.shape),
    "put row": lambda a, b, k: lax.dynamic_update_slice(a, b[-1:], (k, 0)),
    "put column": lambda a, b, k: lax.dynamic_update_slice(a, b[:, :1] + 1, (0, k)),
    "shift in place": lambda a, b, k: lax.dynamic_update_slice(a, a[:-1], (1, 0)),
    "set known": lambda a, b, k: a.at[0].set(b[-1]),
    "gather": lambda a, b, k: a.at[b[:, 0] % 17 - 2].get(mode="fill", fill_value=5),
    "scatter": lambda a, b, k: a.at[b[:, 0] % 17 - 2].add(b),
}


def scan(body, a, b):
    def trip(pair, row):
        a, b = body(pair[0], pair[1] + row)
        return (a, b), a[0]

    (a, _), rows = lax.scan(trip, (a, b), b)
    return a, rows


BLOCKS = {
    "while": lambda body, a, b: lax.fori_loop(0, a[0, 0] % 4, lambda _, x: body(*x), (a, b)),
    "twice": lambda body, a, b: lax.fori_loop(0, 2, lambda _, x: body(*x), (a, b)),
    "cond": lambda body, a, b: lax.cond(b[0, 0] % 2 == 0, body, lambda a, b: (b, a), a, b),
    "scan": scan,
}


def programs(depth):
    """Steps, and which two arrays are the results. Each array is counted back from the latest."""
    array, kinds = st.integers(0, 4), st.sampled_from(list(OPERATIONS))
    if depth:
        kinds |= st.tuples(st.sampled_from(list(BLOCKS)), programs(depth - 1))
    steps = st.lists(st.tuples(kinds, array, array), min_size=depth + 1, max_size=depth + 4)
    return st.tuples(steps, st.tuples(array, array))


def evaluate(program, arrays):
    """The body of a block may read the arrays from outside it."""
    (steps, results), arrays = program, list(arrays)
    for kind, *operands in steps:
        a, b = (arrays[~(i % len(arrays))] for i in operands)
        if isinstance(kind, str):
            arrays.append(OPERATIONS[kind](a, b, b[0, -1] % 17 - 2))
        else:
            outer, (block, body) = tuple(arrays), kind
            arrays += BLOCKS[block](lambda *x, y=outer, z=body: evaluate(z, y + x)[:2], a, b)
    return *(arrays[~(i % len(arrays))] for i in results), arrays[-1]


@pytest.mark.parametrize("examples", [20, pytest.param(300, marks=pytest.mark.sweep)])
def test_random_programs(examples):
    length = st.sampled_from([2, 3, LONG, LONG + 2])

    @hypothesis.settings(max_examples=examples)
    @hypothesis.given(programs(2), st.tuples(length, length), st.sampled_from([CPU, THREAD, WARP]))
    def check(program, shape, target):
        def function(*arrays):
            return evaluate(program, arrays)

        given = np.random.default_rng(0).integers(-99, 99, (2, 6, *shape), np.int32)
        assert_same(run_natively(function, *given, target=target), run_by_jax(function, *given))

    check()
