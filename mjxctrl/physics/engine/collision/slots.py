"""Selects the points that touch, and packs them into slots, so that only they reach the solver."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.geometry import Point, contact_frame
from mjxctrl.physics.engine.math import bitsets
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import collapse, pick
from mjxctrl.physics.engine.types import Contacts
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import map_rows, update_rows

PAIR, DIST, POS, NORMAL, TANGENT = 0, 1, slice(2, 5), slice(5, 8), slice(8, 11)
GEOMETRY, ORIGIN = slice(DIST, TANGENT.stop), TANGENT.stop
"""The columns of a table of slots. Only a derivative needs the last."""


class Slots(NamedTuple):
    found: Array  # (L,)
    table: Array  # (K, 11, L)

    @classmethod
    def empty(cls, count: int, lanes: int, with_origins: bool = False) -> "Slots":
        return cls(jnp.zeros(lanes, jnp.int32), jnp.zeros((count, ORIGIN + with_origins, lanes)))

    @property
    def used(self) -> Array:
        return jnp.minimum(self.found.max(), len(self.table))


def add_touching(pair: Array, points: Sequence[Point], reach: Array, slots: Slots) -> Slots:
    """Adds those of the points that are nearer than `reach`."""
    rows = [
        vec.vector([pair * 1.0, *_numbers(x), *([] if x.origin is None else [x.origin * 1.0])])
        for x in points
    ]
    table = materialize(jnp.stack(rows, 1))  # (candidates, points, columns, L)
    touching = table[:, :, DIST] < reach[:, None]
    return _append(slots, collapse(table), collapse(touching))


def row(point: Point) -> Array:
    """The `GEOMETRY` columns."""
    return vec.vector(_numbers(point))


def _numbers(point: Point) -> list[Array]:
    return [point.dist, *(x for v in point[1:4] for x in vec.parts(v))]


def to_contacts(slots: Slots) -> Contacts:
    found, table = slots
    frame = map_rows(lambda x: contact_frame(x[:, NORMAL], x[:, TANGENT]), slots.used, table)
    pair = table[:, PAIR].astype(jnp.int32)
    return Contacts(found, pair, table[:, DIST], table[:, POS], frame)


def _append(slots: Slots, rows: Array, keep: Array) -> Slots:
    """Puts the `rows` to `keep` into the next free slots."""
    (found, table), words = slots, bitsets.to_words(keep)
    added = bitsets.count(words)
    if not len(table):
        return Slots(found + added, table)

    def fill(old: Array, slot: Array) -> Array:
        rank = slot - found
        is_new = (rank >= 0) & (rank < added)
        return vec.choose(is_new, pick(rows, bitsets.nth_set(words, rank)), old)

    places, gains = np.arange(len(table), dtype=np.int32)[:, None], added > 0
    start = jnp.where(gains, found, len(table)).min()
    end = jnp.minimum(jnp.where(gains, found + added, 0).max(), len(table))
    return Slots(found + added, update_rows(fill, start, end, table, places))
