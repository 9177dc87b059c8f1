"""Data parallelism. Each device has some of the environments and their replay, and all the weights.

`average` and `ranks` are for use inside a function that `jax.shard_map` runs over `AXIS`.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache import compilation_cache

from mjxctrl.physics.transforms.platforms import on_cpu

AXIS = "devices"


def average(tree: Any) -> Any:
    return jax.lax.pmean(tree, AXIS)


def share(count: int) -> int:
    """This device's part of `count` things."""
    return count // jax.lax.axis_size(AXIS)


def ranks(local_count: int) -> jax.Array:
    """Where this device's environments stand among all, from 0 to 1."""
    index = jax.lax.axis_index(AXIS) * local_count + jnp.arange(local_count)
    return index / max(jax.lax.axis_size(AXIS) * local_count - 1, 1)


def on_any_host(*conditions: bool) -> list[bool]:
    """Lets all hosts decide alike. It also waits for them all."""
    if jax.process_count() == 1:
        return list(conditions)
    return multihost_utils.process_allgather(np.array(conditions)).any(0).tolist()


@contextlib.contextmanager
def compiling_alike() -> Iterator[None]:
    """Keeps several CPU hosts from JAX's persistent cache, which only the first of them writes to.

    A program from the cache waits for ever to exchange with one that was freshly compiled.
    """
    if jax.process_count() == 1 or not on_cpu():
        yield
        return
    was_enabled = jax.config.values["jax_enable_compilation_cache"]
    _enable_cache(False)
    try:
        yield
    finally:
        _enable_cache(was_enabled)


def _enable_cache(is_enabled: bool) -> None:
    jax.config.update("jax_enable_compilation_cache", is_enabled)
    compilation_cache.reset_cache()  # Or JAX would not read the setting again.
