"""How the contacts that were chosen move with their geoms.

A contact rides on its first geom, and beyond that depends on six numbers, the second geom's twist
against the first, and on the sizes. So each collider is differentiated in forward mode, by those
alone. Its loops and its unused branches then do not matter to a backward pass.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision import narrowphase
from mjxctrl.physics.engine.collision.geometry import Point
from mjxctrl.physics.engine.collision.groups import PairGroup
from mjxctrl.physics.engine.collision.slots import (
    GEOMETRY,
    NORMAL,
    ORIGIN,
    PAIR,
    POS,
    TANGENT,
    Slots,
    row,
)
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import add_up, concatenate, contract, least, pick, stack
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import GeomPoses
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.transforms.derivatives import frozen, partials, with_derivative_of
from mjxctrl.physics.transforms.loops import if_any, map_rows

_MOST_POINTS = 16  # Of one candidate.


def with_origins(points: Sequence[Point], chosen: Array) -> list[Point]:
    assert len(points) <= _MOST_POINTS
    return [x._replace(origin=chosen * _MOST_POINTS + i) for i, x in enumerate(points)]


def following_geoms(
    m: Model,
    poses: GeomPoses,
    pairs: Pairs,
    groups: Sequence[PairGroup],
    margins: Array,
    slots: Slots,
) -> Slots:
    """The same slots, whose geometry has its derivative."""
    centres, axes = jax.lax.stop_gradient(poses)
    # Each geom's twist is the derivative of these.
    turns = add_up(vec.cross(vec.column(axes, i), vec.column(poses.geom_xmat, i)) for i in range(3))
    twists = concatenate([poses.geom_xpos, turns / 2], 1)

    def follow(table: Array, slopes: Array) -> Array:
        pair = table[:, PAIR].astype(jnp.int32)
        a, b = (pick(geoms[:, None], pair) for geoms in (pairs.first, pairs.second))
        (shift, turn), centre = jnp.split(pick(twists, a), 2, 1), pick(centres, a)

        def at(point: Array) -> Array:
            return shift + vec.cross(turn, point - centre)

        changes = [pick(twists, b) - concatenate([at(pick(centres, b)), turn], 1)]
        changes += [pick(m.geom_size, x) for x in (a, b) if isinstance(m.geom_size, jax.Array)]
        carried = Point(
            jnp.zeros_like(table[:, PAIR]),
            at(table[:, POS]),
            *(vec.cross(turn, table[:, x]) for x in (NORMAL, TANGENT)),
        )
        change = row(carried) + contract(slopes, concatenate(changes, 1)[:, :, None], 1)
        geometry = with_derivative_of(table[:, GEOMETRY], change)
        return concatenate([table[:, : GEOMETRY.start], geometry], 1)

    filled = np.arange(len(slots.table))[:, None] < slots.found
    of_rows = functools.partial(_partials, m, poses, groups, margins)
    slopes = frozen(lambda: map_rows(of_rows, slots.used, slots.table, filled))
    return slots._replace(table=map_rows(follow, slots.used, slots.table, slopes))


def _partials(
    m: Model,
    poses: GeomPoses,
    groups: Sequence[PairGroup],
    margins: Array,
    table: Array,
    filled: Array,
) -> Array:
    """(slots, 6 or 12, `GEOMETRY`, L): by the twist, and by both sizes if those may change."""
    candidate, rank = divmod(table[:, ORIGIN].astype(jnp.int32), _MOST_POINTS)
    count, pair = 12 if isinstance(m.geom_size, jax.Array) else 6, table[:, PAIR].astype(jnp.int32)

    def in_group(group: PairGroup, is_own: Array, others: Array) -> Array:
        chosen = jnp.where(is_own, candidate, 0)
        _, a, b, collide = narrowphase.gather(m, poses, group, margins[group.pairs], chosen)

        def changed(change: Array) -> Array:
            shift, turn, *growth = jnp.unstack(change.reshape(-1, 3, 1))
            axes = (vec.column(b.mat, i) for i in range(3))
            mat = stack([vec.cross(turn, x) + x for x in axes], -2)
            geoms = [a, b._replace(pos=b.pos + shift, mat=mat)]
            for i, more in enumerate(growth):
                geoms[i] = geoms[i]._replace(size=geoms[i].size + more)
            rows = list(map(row, collide(*geoms)))
            return least([rank != i for i in range(len(rows))], rows)[1]

        return vec.choose(is_own, partials(changed, count), others)

    found: Array = jnp.zeros((count, *table[:, GEOMETRY].shape))
    for group in groups:
        is_own = filled & pick(np.isin(np.arange(len(margins)), group.pairs)[:, None], pair)
        found = if_any(is_own, functools.partial(in_group, group, is_own, found), found)
    return jnp.swapaxes(found, 0, 1)
