"""Large arrays that all environments read, and that are no part of the compiled program."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.typing import ArrayLike

from mjxctrl.physics.transforms.callbacks import call_host
from mjxctrl.physics.transforms.meshes import as_constant


class Table:
    """Rows of real numbers, which are kept once on the device.

    JAX 0.10 would compile them into each program. There they stay on the host, and a callback
    fetches the rows.
    """

    def __init__(self, rows: np.ndarray):
        self._on_host = rows
        self._on_device: dict[np.dtype, jax.Array] = {}

    def __getitem__(self, index: ArrayLike) -> jax.Array:
        """An index past either end gives the row at that end."""
        index, real = jnp.clip(index, 0, len(self._on_host) - 1), jnp.result_type(float)
        if not jax.config.values.get("jax_use_simplified_jaxpr_constants", True):
            return self._fetch(index, real)
        if real not in self._on_device:
            self._on_device[real] = as_constant(lambda: jnp.asarray(self._on_host, real))
        return _rows_of_table(self._on_device[real], index)

    def _fetch(self, index: jax.Array, real: np.dtype) -> jax.Array:
        def on_host(index: np.ndarray) -> np.ndarray:
            """As integers, since the callback's thread would round float64."""
            return self._on_host[index].astype(real).view(np.uint32)

        width = self._on_host.shape[1] * real.itemsize // 4
        words = jax.ShapeDtypeStruct((*index.shape, width), np.uint32)
        return jnp.asarray(call_host(on_host, words, index, vmap_method="expand_dims")).view(real)


@jax.jit
def _rows_of_table(table: jax.Array, index: jax.Array) -> jax.Array:
    return table[index]


def reads_a_table(program: core.Jaxpr) -> bool:
    return any(
        x.params.get("name") == "_rows_of_table"
        or any(map(reads_a_table, core.jaxprs_in_params(x.params)))
        for x in program.eqns
    )
