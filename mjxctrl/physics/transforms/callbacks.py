"""Calls a NumPy function from inside a compiled program."""

from collections.abc import Callable

import chex
import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from mjxctrl.physics.transforms.platforms import on_cpu


def call_host(
    function: Callable[..., chex.ArrayTree],
    shapes: object,
    *arguments: chex.ArrayTree,
    vmap_method: str | None = None,
) -> chex.ArrayTree:
    """As `jax.pure_callback`, but the function gets NumPy arrays.

    On a CPU, `jax.pure_callback` has XLA's pool of threads copy each large argument. If callbacks
    are running on all of those threads, they wait for each other for ever.
    """

    def on_arrays(*given: object) -> chex.ArrayTree:
        return function(*jax.tree.map(lambda x: np.asarray(x).copy(), given))

    def in_place(context: object, outputs: object, *given: object) -> None:
        jax.tree.map(lambda x, y: np.copyto(np.asarray(x), y), outputs, on_arrays(*given))

    if on_cpu():
        return buffer_callback(in_place, shapes, vmap_method=vmap_method)(*arguments)
    return jax.pure_callback(on_arrays, shapes, *arguments, vmap_method=vmap_method)
