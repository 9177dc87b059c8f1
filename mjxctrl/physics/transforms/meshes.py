"""Lets code that knows nothing of meshes run where JAX's types say how arrays lie across devices.

Environments never interact, so each device runs the plain program on its own part of the batch.
"""

import concurrent.futures
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.core import ShapedArray
from jax.sharding import ManualAxisType, NamedSharding, PartitionSpec

Result = TypeVar("Result")
Flat = Callable[..., list[jax.Array]]


def is_distributed(arrays: object) -> bool:
    """Whether any is sharded explicitly, or differs from device to device in a `jax.shard_map`."""
    types = map(jax.typeof, jax.tree.leaves(arrays))
    return any(x.sharding.mesh.explicit_axes or x.manual_axis_type.varying for x in types)


def distributed_like(
    given: Sequence[ShapedArray], shape: tuple[int, ...], dtype: np.dtype
) -> ShapedArray:
    """The type of a batch that is computed from the `given` batches."""
    varying = frozenset(axis for x in given for axis in x.manual_axis_type.varying)
    return ShapedArray(
        shape,
        dtype,
        sharding=_by_environment(given),
        manual_axis_type=ManualAxisType(varying=varying),
    )


def on_each_device(function: Flat, given: Sequence[ShapedArray]) -> tuple[Flat, list[ShapedArray]]:
    """A function of batches, and the types to trace it with in place of the `given` ones.

    Those do not vary, since `jax.shard_map` would refuse each loop that starts from a constant.
    """
    sharding = _by_environment(given)
    mesh, parts = sharding.mesh, sharding.spec

    def on_all(*args: jax.Array) -> list[jax.Array]:
        if not mesh.explicit_axes:
            return function(*args)
        shared = jax.shard_map(
            function, mesh=mesh, in_specs=parts, out_specs=parts, check_vma=False
        )
        return shared(*jax.reshard(args, sharding))

    return on_all, [x.update(manual_axis_type=ManualAxisType()) for x in given]


def as_constant(make: Callable[[], Result]) -> Result:
    """`make()`, whose arrays belong to no trace and no mesh, and so can be kept for later.

    Those are settings of a thread, and inside `jit` only a new thread can leave the mesh.
    """
    at_this_precision = jax.enable_x64(jax.config.values["jax_enable_x64"])(make)
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(at_this_precision).result()


def _by_environment(batches: Sequence[ShapedArray]) -> NamedSharding:
    meshes = (x.sharding.mesh for x in batches if not x.sharding.mesh.empty)
    axes = next((x.sharding.spec[0] for x in batches if x.sharding.spec[0]), None)
    return NamedSharding(next(meshes, jax.sharding.get_abstract_mesh()), PartitionSpec(axes))
