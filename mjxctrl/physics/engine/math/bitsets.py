"""Finds each lane's few set flags among many, without sorting or scanning."""

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import total
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

BITS = 32


def to_words(flags: Array) -> Array:
    """(n, L) flags as (ceil(n / 32), L) bit sets."""
    width = min(len(flags), BITS)
    bits = jnp.pad(flags, ((0, -len(flags) % width), (0, 0))).astype(jnp.uint32)
    places = np.arange(width, dtype=np.uint32)[:, None]
    return total(bits.reshape(-1, width, flags.shape[-1]) << places, 1)


def known_words(flags: np.ndarray) -> np.ndarray:
    """The same for flags (..., n) that are known while tracing, along their last axis."""
    padding = [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % BITS)]
    return np.packbits(np.pad(flags, padding), -1, bitorder="little").view("<u4")


def count(words: Array) -> Array:
    return total(_ones(words))


def nth_set(words: Array, n: Array) -> Array:
    """The index of each lane's n-th set flag, from 0, for n of shape (k, L). Junk if none."""
    word, start, skip, before = words[0], jnp.int32(0), n, _ones(words[0])
    for i in range(1, len(words)):
        reached = n >= before
        word, start = jnp.where(reached, words[i], word), jnp.where(reached, BITS * i, start)
        skip, before = jnp.where(reached, n - before, skip), before + _ones(words[i])
    for width in (16, 8, 4, 2, 1):
        below = _ones(word & np.uint32(2**width - 1))
        above = skip >= below
        word = jnp.where(above, word >> np.uint32(width), word)
        start, skip = jnp.where(above, start + width, start), jnp.where(above, skip - below, skip)
    return materialize(start)


def _ones(words: Array) -> Array:
    return jax.lax.population_count(words).astype(jnp.int32)
