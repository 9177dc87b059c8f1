"""Puts the packed contacts as C lists them: by pair, and those that coincide merged."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.slots import DIST, PAIR, POS, Slots
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import any_of, least, pick, total
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import map_rows, reduce_rows


def as_in_c(packed: Slots, coincidence: np.ndarray) -> Slots:
    """A pair's contacts nearer together than `coincidence` are one."""
    (found, table), slots = packed, len(packed.table)
    slot, pair = np.arange(slots, dtype=np.int32)[:, None], table[:, PAIR].astype(jnp.int32)
    kept, deepest, used = slot < found, None, packed.used
    if coincidence.any():
        repeats, deepest = _coinciding(packed, materialize(pick(coincidence, pair)))
        kept &= ~repeats
        found = found - (found <= slots) * total(
            repeats.astype(jnp.int32)
        )  # An overflow stays one.
    key = jnp.where(kept, pair, 2**30 // slots) * slots + slot

    def count_lower(rank: Array, keys: Array) -> Array:
        return rank + total((keys[:, None] < key).astype(jnp.int32))

    def place(order: Array, rank: Array, source: Array) -> Array:
        return order + total((rank[:, None] == slot) * source[:, None])

    zeros: Array = jnp.zeros_like(key)
    rank = reduce_rows(count_lower, zeros, used, key)
    source = slot if deepest is None else deepest
    order = reduce_rows(place, zeros, used, rank, source)
    return Slots(found, map_rows(lambda index: pick(table, index), used, order))


def _coinciding(packed: Slots, limit: Array) -> tuple[Array, Array]:
    """Whether each contact coincides with an earlier one, and the deepest of all such."""
    found, table = packed
    slot = np.arange(len(table), dtype=np.int32)[:, None]

    def add(so_far: tuple[Array, ...], others: Array, place: Array) -> tuple[Array, ...]:
        repeats, depth, deepest = so_far
        others, place = others[:, None], place[:, None]
        apart = table[:, POS] - others[:, :, POS]
        same = (others[:, :, PAIR] == table[:, PAIR]) & (vec.dot(apart, apart) < limit**2)
        same &= (place < found) & (slot < found)
        dist, place_there = least(jnp.where(same, others[:, :, DIST], jnp.inf), place)
        return (
            repeats | any_of(same & (place < slot)),
            jnp.minimum(dist, depth),
            jnp.where(dist < depth, place_there, deepest),
        )

    shape = table[:, PAIR].shape
    start: tuple[Array, ...] = (
        jnp.zeros(shape, bool),
        table[:, DIST],
        jnp.broadcast_to(slot, shape),
    )
    repeats, _, deepest = reduce_rows(add, start, packed.used, table, slot)
    return repeats, deepest
