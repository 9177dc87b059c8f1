"""Known lists of whole numbers, of various lengths, in which each lane looks up its own."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import least, look_up
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.tuning import tuning


class Lists:
    """Past its end, a list repeats its last entry."""

    def __init__(self, lists: Sequence[np.ndarray]):
        self._lengths = np.array([[len(x)] for x in lists], np.int32)
        self._starts = np.cumsum(self._lengths, 0, np.int32) - self._lengths
        spare = np.zeros((1, *lists[0].shape[1:]))
        self._entries = np.concatenate([*lists, spare]).astype(np.int32)

    def length(self, which: Array) -> Array:
        return look_up(self._lengths, which)

    def entry(self, which: Array, rank: Array | int) -> Array:
        return self._at(look_up(self._starts, which), self.length(which), rank)

    def least(self, which: Array, cost: Callable[[Array], Array]) -> Array:
        """The first entry of least cost. `which` must have the shape of a cost."""
        start, length = materialize([look_up(self._starts, which), self.length(which)])
        if tuning().whole_lists:
            ranks = np.arange(self._lengths.max(), dtype=np.int32).reshape(-1, *[1] * which.ndim)
            costs = cost(self._at(start, length, ranks))
            return self._at(start, length, jnp.argmin(costs, 0).astype(jnp.int32))

        def compare(rank: Array, best: list[Array]) -> list[Array]:
            entry = materialize(self._at(start, length, rank))
            return least([best[0], cost(entry)], [best[1], entry])

        none = [jnp.full(which.shape, jnp.inf, float), jnp.zeros(which.shape, jnp.int32)]
        return jax.lax.fori_loop(jnp.int32(0), jnp.int32(length.max()), compare, none)[1]

    def _at(self, start: Array, length: Array, rank: Array | int) -> Array:
        return look_up(self._entries[..., None], start + jnp.clip(rank, 0, length - 1))
