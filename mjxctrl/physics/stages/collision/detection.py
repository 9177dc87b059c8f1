"""Finds the contacts and packs them into slots, so that only they reach the solver."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.collision import bounds, capsules, packing
from mjxctrl.physics.stages.collision.geometry import Collider, Geom
from mjxctrl.physics.stages.collision.pairs import find_pairs, parameters
from mjxctrl.physics.stages.lanes import Array, Data, Model, concatenate, materialize, pick

_GEOM = mujoco.mjtGeom
_PLANE, _SPHERE, _CAPSULE = map(
    int, (_GEOM.mjGEOM_PLANE, _GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_CAPSULE)
)

_PAIRS_A_PASS = 4


@dataclasses.dataclass(frozen=True)
class _Method:
    collider: Collider
    points: int  # The most that one pair makes.
    always_up_to: int = _PAIRS_A_PASS  # So few pairs cost less to test than to cull.


def _method(first: int, second: int) -> _Method | None:
    if first == _PLANE and second in (_SPHERE, _CAPSULE):
        return _Method(capsules.plane_capsule, 2, always_up_to=24)
    if first in (_SPHERE, _CAPSULE) and second in (_SPHERE, _CAPSULE):
        return _Method(capsules.capsule_capsule, 2)
    return None


class Contacts(NamedTuple):
    """K slots, filled from the front. The rest hold zeros."""

    found: Array  # (L,). More than K means that some were dropped.
    pair: Array  # (K, L): an index into the detector's pairs.
    dist: Array  # (K, L)
    pos: Array  # (K, 3, L)
    frame: Array  # (K, 3, 3, L): the normal and two tangents, as rows.

    @property
    def filled(self) -> Array:
        return np.arange(len(self.dist))[:, None] < self.found


class Detector:
    """The collision stage of one model."""

    def __init__(self, model: mujoco.MjModel, slots: int | None):
        self.pairs = find_pairs(model)
        groups: dict[_Method, list[int]] = {}
        for pair, geoms in enumerate(zip(self.pairs.first, self.pairs.second, strict=True)):
            method = _method(*model.geom_type[list(geoms)].tolist())
            if method is None:
                names = " and ".join(repr(model.geom(i).name or int(i)) for i in geoms)
                raise UsageError(
                    f'The mjx backend has no collider for geoms {names}. Use backend="mujoco".'
                )
            groups.setdefault(method, []).append(pair)
        self._groups = {method: np.array(pairs) for method, pairs in groups.items()}
        possible = sum(method.points * len(pairs) for method, pairs in groups.items())
        self.slots = min(possible, max(16, model.nv) if slots is None else slots)

    def __call__(self, m: Model, d: Data) -> Contacts:
        lanes = d.qpos.shape[-1]
        packed = jnp.zeros(lanes, jnp.int32), jnp.zeros((self.slots, 11, lanes))
        margin = parameters(m, self.pairs).margin
        for method, pairs in self._groups.items():
            packed = self._add_group(m, d, method, pairs, margin, packed)
        found, table = packed
        normal, hint = table[:, 5:8], table[:, 8:]
        pair = table[:, 0].astype(jnp.int32)
        return materialize(Contacts(found, pair, table[:, 1], table[:, 2:5], _frame(normal, hint)))

    def _add_group(
        self,
        m: Model,
        d: Data,
        method: _Method,
        pairs: np.ndarray,
        margin: Array,
        packed: tuple[Array, Array],
    ) -> tuple[Array, Array]:
        first, second = self.pairs.first[pairs], self.pairs.second[pairs]

        def add(chosen: Array, valid: Array, packed: tuple[Array, Array]) -> tuple[Array, Array]:
            geoms = [_geoms(m, d, pick(ids[:, None], chosen)) for ids in (first, second)]
            pair, reach = pick(pairs[:, None], chosen), pick(margin[pairs], chosen)
            rows = [
                vec.vector(
                    [pair * 1.0, dist, *vec.parts(pos), *vec.parts(normal), *vec.parts(hint)]
                )
                for dist, pos, normal, hint in method.collider(*geoms)
            ]
            candidates = materialize(jnp.stack(rows, 1))  # (pairs, points, 11, L)
            touching = (candidates[:, :, 1] < reach[:, None]) & valid[:, None]
            return _append(
                packed, jax.lax.collapse(candidates, 0, 2), jax.lax.collapse(touching, 0, 2)
            )

        if len(pairs) <= method.always_up_to:
            return add(np.arange(len(pairs))[:, None], np.ones((len(pairs), 1), bool), packed)

        near = packing.to_words(bounds.least_distance(m, d, first, second) < margin[pairs])
        near_count = packing.count(near)

        def add_near(i: Array, packed: tuple[Array, Array]) -> tuple[Array, Array]:
            rank = _PAIRS_A_PASS * i + jnp.arange(_PAIRS_A_PASS, dtype=jnp.int32)[:, None]
            return add(packing.nth_set(near, rank), rank < near_count, packed)

        return jax.lax.fori_loop(0, -(-near_count.max() // _PAIRS_A_PASS), add_near, packed)


def _geoms(m: Model, d: Data, ids: Array) -> Geom:
    pos, mat = materialize((pick(d.geom_xpos, ids), pick(d.geom_xmat, ids)))
    return Geom(pick(m.geom_type[:, None], ids), pos, mat, pick(m.geom_size, ids))


def _append(packed: tuple[Array, Array], rows: Array, keep: Array) -> tuple[Array, Array]:
    """Puts the `rows` to `keep` into the next free slots."""
    (found, table), words = packed, packing.to_words(keep)
    added = packing.count(words)
    rank = jnp.arange(len(table), dtype=jnp.int32)[:, None] - found
    fresh = pick(rows, packing.nth_set(words, rank))
    return materialize((found + added, vec.choose((rank >= 0) & (rank < added), fresh, table)))


def _frame(normal: Array, hint: Array) -> Array:
    """C's mju_makeFrame: the first tangent is as near to `hint`, or to a world axis, as can be."""
    default = vec.choose(jnp.abs(normal[:, 1]) < 0.5, vec.Y, vec.Z)
    hint = vec.choose(vec.dot(hint, hint) < 0.25, default, hint)
    second = materialize(vec.cross(normal, hint))
    spare = vec.cross(normal, vec.choose(jnp.abs(normal[:, 0]) < 0.9, vec.X, vec.Y))
    second = materialize(vec.unit(vec.choose(vec.dot(second, second) < 1e-20, spare, second)))
    return concatenate([x[:, None] for x in (normal, vec.cross(second, normal), second)], 1)
