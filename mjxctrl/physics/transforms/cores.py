"""Shares a batch among the CPU's cores, each of which JAX takes for a device."""

import functools
import sys
from collections.abc import Callable
from typing import TypeVar

import jax
from jax.sharding import Mesh, PartitionSpec

from mjxctrl.errors import UsageError
from mjxctrl.physics.transforms.batching import SMALLEST_TILE, padded, per_environment
from mjxctrl.physics.transforms.platforms import on_cpu, usable_cores

Result = TypeVar("Result")

_is_sharing = False


def use_all_cores() -> None:
    """Shares each later batch on the `mjx` backend among all the CPU cores. Call it first of all.

    It gives JAX a CPU device for each core, unless `JAX_NUM_CPU_DEVICES` says how many.
    It changes nothing on a GPU or TPU.
    """
    global _is_sharing
    if jax.config.values["jax_num_cpu_devices"] < 0:
        try:
            jax.config.update("jax_num_cpu_devices", usable_cores())
        except RuntimeError:
            raise UsageError(
                "JAX has already started on one core. Call mjxctrl.use_all_cores() before you "
                "load a task or make an array."
            ) from None
    _is_sharing = True


def sharing(count: int) -> int:
    """How many cores a batch of this size is shared among."""
    return jax.local_device_count() if _is_sharing and on_cpu() and count > SMALLEST_TILE else 1


def across_cores(function: Callable[..., Result]) -> Callable[..., Result]:
    """A function of one environment, whose batches under vmap are shared if that was asked for."""
    on_core = jax.vmap(function)

    def on_batch(*args: object) -> Result:
        count, devices = len(jax.tree.leaves(args)[0]), jax.local_devices()
        is_shared_already = jax.sharding.get_abstract_mesh().axis_names
        if sharing(count) == 1 or is_shared_already:
            return on_core(*args)
        mesh, parts = Mesh(devices, ["cores"]), PartitionSpec("cores")
        on_all = jax.shard_map(on_core, mesh=mesh, in_specs=parts, out_specs=parts, check_vma=False)
        return jax.tree.map(lambda x: x[:count], on_all(*padded(args, len(devices))))

    shared = jax.custom_jvp(per_environment(on_batch))
    shared.defjvp(functools.partial(jax.jvp, function))  # A derivative stays on one core.

    @functools.wraps(function)
    def on_one(*args: object) -> Result:
        return (shared if sharing(sys.maxsize) > 1 else function)(*args)

    return on_one
