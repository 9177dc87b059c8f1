"""Lets code written for a whole batch be called on one environment, under any number of vmaps."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mjxctrl.errors import UsageError
from mjxctrl.physics.transforms.codegen.call import as_kernel
from mjxctrl.physics.transforms.lowering import EMPTY_BATCH, Deferred
from mjxctrl.physics.transforms.meshes import is_distributed
from mjxctrl.physics.transforms.platforms import on_cpu

TILE = 128
"""Environments a CPU works on at once: few enough to stay in cache and to end loops early.

LLVM unrolls a shorter loop over the lanes before it can vectorise it. Half a tile is a little
slower an environment, and a quarter is four times slower, so all but tiny batches are padded.
"""
SMALLEST_TILE = TILE // 2
_SMALLEST_PADDED = 8

Result = TypeVar("Result")


def per_environment(batch_function: Callable[..., Result]) -> Callable[..., Result]:
    """Turns a function of arrays with a leading environment axis into one of arrays without it.

    Under `jax.vmap`, however nested, `batch_function` is called once, on all environments.
    It has no derivative.
    """

    @jax.custom_batching.custom_vmap
    def batched(*args: object) -> Result:
        return batch_function(*args)

    @batched.def_vmap
    def merge_axes(outer: int, is_mapped: list[object], *args: object) -> tuple[object, object]:
        if not outer:
            raise UsageError(EMPTY_BATCH)

        def merge(mapped: bool, x: jax.Array) -> jax.Array:
            x = x if mapped else jnp.broadcast_to(x, (outer, *x.shape))
            return x.reshape(outer * x.shape[1], *x.shape[2:])

        results = batched(*jax.tree.map(merge, tuple(is_mapped), args))
        results = jax.tree.map(lambda x: x.reshape(outer, len(x) // outer, *x.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    def single(*args: object) -> Result:
        results = batched(*jax.tree.map(lambda x: jnp.asarray(x)[None], args))
        return jax.tree.map(lambda x: x[0], results)

    return single


def in_lanes(lane_function: Callable[..., Result], is_large: bool) -> Callable[..., Result]:
    """Turns a function of arrays whose environment axis is last into one where it is first.

    A model that `is_large` gets the smaller tile.
    """

    @functools.partial(jax.jit, static_argnums=0)  # Traces a tile once, whatever the batch size.
    def on_tile(is_cpu: bool, args: object) -> Result:
        results = lane_function(*jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), args))
        return jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), results)

    def in_tiles(*args: object) -> Result:
        count = len(jax.tree.leaves(args)[0])
        if count < _SMALLEST_PADDED or not on_cpu():
            return on_tile(on_cpu(), args)
        tile = SMALLEST_TILE if is_large or count <= SMALLEST_TILE else TILE
        tiles = -(-count // tile)
        args = jax.tree.map(lambda x: x.reshape(tiles, tile, *x.shape[1:]), padded(args, tile))
        results = jax.lax.map(functools.partial(on_tile, True), args)
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:count], results)

    return in_tiles


def in_threads(lane_function: Callable[..., Result], key: str | None) -> Callable[..., Result]:
    """As `in_lanes`, but each environment is a lane by itself, in code that is generated."""

    def alone(*args: object) -> Result:
        results = lane_function(*jax.tree.map(lambda x: x[..., None], args))
        return jax.tree.map(lambda x: x[..., 0], results)

    return as_kernel(alone, key)


def across_mesh(function: Callable[..., Result]) -> Callable[..., Result]:
    """A function of one environment, also for `jax.shard_map` and explicitly sharded batches."""

    @functools.wraps(function)
    def on_one(*args: object) -> Result:
        if not is_distributed(args):
            return function(*args)
        plain = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), args)
        return Deferred(function, jax.eval_shape(function, *plain), jax.vmap)(*args)

    return on_one


def padded(batch: Result, multiple: int) -> Result:
    """The batch with its last environment repeated, up to a multiple of this many."""

    def pad(x: jax.Array) -> jax.Array:
        return jnp.concatenate([x, jnp.broadcast_to(x[-1], (-len(x) % multiple, *x.shape[1:]))])

    return jax.tree.map(pad, batch)


def choose(condition: ArrayLike, a: Result, b: Result) -> Result:
    """`a if condition else b`, leaf by leaf. A leaf that the two share costs nothing."""
    return jax.tree.map(lambda x, y: x if x is y else jnp.where(condition, x, y), a, b)
