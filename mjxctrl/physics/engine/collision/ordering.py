"""Puts the packed contacts as C lists them: by pair, and with those that coincide merged.

A table is (K, 11, L): each contact's pair, and then a `Point`.
"""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.types import Array, any_of, least, pick, total
from mjxctrl.physics.transforms.fusion import map_rows, materialize, reduce_rows


def as_in_c(found: Array, table: Array, coincidence: np.ndarray) -> tuple[Array, Array]:
    """The count and the table. A pair's contacts nearer together than `coincidence` are one."""
    slots = len(table)
    slot, pair = np.arange(slots, dtype=np.int32)[:, None], table[:, 0].astype(jnp.int32)
    kept, deepest, filled = slot < found, None, found
    if coincidence.any():
        repeats, deepest = _coinciding(found, table, materialize(pick(coincidence, pair)))
        kept &= ~repeats
        found -= (found <= slots) * total(repeats.astype(jnp.int32))  # An overflow stays one.
    key = materialize(jnp.where(kept, pair, 2**30 // slots) * slots + slot)
    used = jnp.minimum(filled.max(), slots)

    def count_lower(rank: Array, keys: Array) -> Array:
        return rank + total((materialize(keys)[:, None] < key).astype(jnp.int32))

    def place(order: Array, rank: Array, source: Array) -> Array:
        rank, source = materialize((rank, source))
        return order + total((rank[:, None] == slot) * source[:, None])

    rank = materialize(reduce_rows(count_lower, jnp.zeros_like(key), used, key))
    source = slot if deepest is None else deepest
    order = materialize(reduce_rows(place, jnp.zeros_like(key), used, rank, source))
    return found, materialize(map_rows(lambda index: pick(table, index), used, order))


def _coinciding(found: Array, table: Array, limit: Array) -> tuple[Array, Array]:
    """Whether each contact coincides with an earlier one, and the deepest of all such."""
    slot = np.arange(len(table), dtype=np.int32)[:, None]

    def add(so_far: tuple[Array, ...], others: Array, place: Array) -> tuple[Array, ...]:
        repeats, depth, deepest = so_far
        others, place = materialize(others)[:, None], place[:, None]
        apart = table[:, 2:5] - others[:, :, 2:5]
        same = (others[:, :, 0] == table[:, 0]) & (vec.dot(apart, apart) < limit**2)
        same = materialize(same & (place < found) & (slot < found))
        dist, place_there = least(jnp.where(same, others[:, :, 1], jnp.inf), place)
        return (
            repeats | any_of(same & (place < slot)),
            jnp.minimum(dist, depth),
            jnp.where(dist < depth, place_there, deepest),
        )

    shape, used = table[:, 0].shape, jnp.minimum(found.max(), len(table))
    start = jnp.zeros(shape, bool), materialize(table[:, 1]), jnp.broadcast_to(slot, shape)
    repeats, _, deepest = materialize(reduce_rows(add, start, used, table, slot))
    return repeats, deepest
