"""Calling NumPy from a compiled program."""

import contextlib

import jax
import numpy as np
import pytest

from mjxctrl.physics.transforms import platforms
from mjxctrl.physics.transforms.callbacks import call_host
from tests.test_package import python

ON_EVERY_CORE = """
import faulthandler
import jax, numpy as np, mjxctrl
from mjxctrl.physics.transforms.callbacks import call_host

mjxctrl.use_all_cores()
faulthandler.dump_traceback_later(60, exit=True)
mesh, parts = jax.sharding.Mesh(jax.devices(), ["cores"]), jax.sharding.PartitionSpec("cores")
negate = lambda x: call_host(np.negative, x, 2 * x) / 2
on_all = jax.jit(jax.shard_map(negate, mesh=mesh, in_specs=parts, out_specs=parts, check_vma=False))
x = np.ones(100_001 * mesh.size, "f")
for _ in range(21):
    x = on_all(x)
assert (x == -1).all()
"""


@pytest.mark.parametrize("platform", [contextlib.nullcontext, platforms.as_on_accelerator])
def test_the_function_gets_and_gives_trees_of_numpy_arrays(platform):
    def add(pair):
        assert {type(x) for x in pair} == {np.ndarray}
        return {"sum": pair[0] + pair[1]}

    with platform():
        results = jax.jit(lambda x: call_host(add, {"sum": x}, (x, 2 * x)))(np.arange(3, dtype="f"))
    np.testing.assert_array_equal(results["sum"], [0, 3, 6])


def test_callbacks_with_large_arguments_on_every_core_do_not_wait_for_each_other():
    python("-c", ON_EVERY_CORE)
