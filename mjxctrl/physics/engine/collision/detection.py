"""Finds the contacts and packs them into slots, so that only they reach the solver."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import groups, ordering
from mjxctrl.physics.engine.collision.candidates import Result, search
from mjxctrl.physics.engine.collision.colliders import heightfields
from mjxctrl.physics.engine.collision.colliders.libccd import is_legacy
from mjxctrl.physics.engine.collision.geometry import Point, contact_frame
from mjxctrl.physics.engine.math import bitsets
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.types import Array, Data, Model, any_of, pick
from mjxctrl.physics.fields import Between
from mjxctrl.physics.model.pairs import Pairs, find_pairs, parameters
from mjxctrl.physics.transforms.fusion import (
    Kernel,
    as_one_kernel,
    in_line,
    map_rows,
    materialize,
    update_rows,
)


class Contacts(NamedTuple):
    """K slots, filled from the front."""

    found: Array  # (L,). More than K means that some were dropped.
    pair: Array  # (K, L): an index into the detector's pairs.
    dist: Array  # (K, L)
    pos: Array  # (K, 3, L)
    frame: Array  # (K, 3, 3, L): the normal and two tangents, as rows.

    @property
    def used(self) -> Array:
        """The most slots that any lane fills."""
        return jnp.minimum(self.found.max(), len(self.dist))

    @property
    def filled(self) -> Array:
        return np.arange(len(self.dist))[:, None] < self.found


class _Packed(NamedTuple):
    found: Array
    table: Array  # (K, 11, L): the pair, and then a `Point`.


class Detector:
    """The collision stage of one model, or only of the pairs `between` some groups of its geoms."""

    def __init__(self, model: mujoco.MjModel, slots: int | None, between: Sequence[Between] = ()):
        self.pairs, self._between = find_pairs(model), between
        if between:
            kept = self._asked().any(1)
            self.pairs = Pairs(*(x[kept] for x in vars(self.pairs).values()))
        self._groups = groups.group(model, self.pairs)
        possible = sum(group.most_points for group in self._groups)
        self.slots = min(possible, max(16, model.nv) if slots is None else slots)
        # A kernel compiles in time that grows with the square of its size, and these are large.
        kernels = (in_line, as_one_kernel) if is_legacy(model) else (as_one_kernel, in_line)
        self._whole: Kernel = kernels[0]
        self._part: Kernel = kernels[1]

    def __call__(self, m: Model, d: Data) -> Contacts:
        def detect() -> Contacts:
            packed = self._pack(m, d, self.slots)
            return self._part(lambda: self._unpack(m, *packed))

        return self._whole(detect)

    def count(self, m: Model, d: Data, enough: int) -> Array:
        coincidence = heightfields.coincidence(m, self.pairs.first, self.pairs.second)
        if enough > 1 and coincidence.any():
            return self._whole(
                lambda: ordering.as_in_c(*self._pack(m, d, self.slots), coincidence)[0]
            )
        return self._whole(lambda: self._pack(m, d, 0, enough).found)

    def touching(self, m: Model, d: Data) -> Array:
        """(len(between), L): whether each pair of groups has a contact."""
        asked = self._asked()[..., None]

        def add(pair: Array, points: Sequence[Point], reach: Array, found: Array) -> Array:
            touches = materialize(functools.reduce(jnp.minimum, (x.dist for x in points)) < reach)
            return found | any_of(pick(asked, pair) & touches[:, None])

        start = jnp.zeros((len(self._between), d.qpos.shape[-1]), bool)
        return self._whole(lambda: self._search(m, d, add, start, lambda found: any_of(~found)))

    def _asked(self) -> np.ndarray:
        """(pairs, len(between))."""
        return np.stack([x.joins(self.pairs.first, self.pairs.second) for x in self._between], 1)

    def _pack(self, m: Model, d: Data, slots: int, enough: int = 2**30) -> _Packed:
        lanes = d.qpos.shape[-1]
        start = _Packed(jnp.zeros(lanes, jnp.int32), jnp.zeros((slots, 11, lanes)))
        return self._search(m, d, _add_points, start, lambda packed: packed.found < enough)

    def _unpack(self, m: Model, found: Array, table: Array) -> Contacts:
        coincidence = heightfields.coincidence(m, self.pairs.first, self.pairs.second)
        if m.opt.noslip_iterations or coincidence.any():
            found, table = ordering.as_in_c(found, table, coincidence)
        contacts = Contacts(found, table[:, 0].astype(jnp.int32), table[:, 1], table[:, 2:5], None)
        frame = map_rows(lambda row: contact_frame(row[:, 5:8], row[:, 8:]), contacts.used, table)
        return materialize(contacts._replace(frame=frame))

    def _search(
        self,
        m: Model,
        d: Data,
        add: Callable[[Array, Sequence[Point], Array, Result], Result],
        result: Result,
        wants_more: Callable[[Result], Array],
    ) -> Result:
        """Applies `add` to near pairs, their points, and the distance within which those touch."""
        margin = parameters(m, self.pairs).margin

        def add_real(
            pairs: np.ndarray, member: Array, points: Sequence[Point], real: Array, result: Result
        ) -> Result:
            reach = jnp.where(real, pick(margin[pairs], member), -jnp.inf)
            return add(pick(pairs[:, None], member), points, reach, result)

        for group in self._groups:
            candidates = group.candidates(m, d, margin[group.pairs])
            result = search(
                candidates, functools.partial(add_real, group.pairs), result, wants_more, self._part
            )
        return result


def _add_points(pair: Array, points: Sequence[Point], reach: Array, packed: _Packed) -> _Packed:
    rows = [
        vec.vector([pair * 1.0, x.dist, *(y for v in x[1:] for y in vec.parts(v))]) for x in points
    ]
    table = materialize(jnp.stack(rows, 1))  # (candidates, points, 11, L)
    touching = table[:, :, 1] < reach[:, None]
    return _append(packed, jax.lax.collapse(table, 0, 2), jax.lax.collapse(touching, 0, 2))


def _append(packed: _Packed, rows: Array, keep: Array) -> _Packed:
    """Puts the `rows` to `keep` into the next free slots."""
    (found, table), words = packed, bitsets.to_words(keep)
    added = bitsets.count(words)
    if not len(table):
        return _Packed(found + added, table)
    added = materialize(added)

    def fill(old: Array, slot: Array) -> Array:
        rank = slot - found
        return vec.choose(
            (rank >= 0) & (rank < added), pick(rows, bitsets.nth_set(words, rank)), old
        )

    slots, gains = np.arange(len(table), dtype=np.int32)[:, None], added > 0
    start = jnp.where(gains, found, len(table)).min()
    end = jnp.minimum(jnp.where(gains, found + added, 0).max(), len(table))
    return materialize(_Packed(found + added, update_rows(fill, start, end, table, slots)))
