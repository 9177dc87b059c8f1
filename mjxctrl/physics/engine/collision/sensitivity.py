"""How the contacts that were chosen move with their geoms.

A contact rides on its first geom, and beyond that depends on six numbers, the second geom's twist
against the first, and on the sizes. So each collider is differentiated in forward mode, by those
alone. Its loops and its unused branches then do not matter to a backward pass.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.collision.slots import GEOMETRY, NORMAL, PAIR, POS, TANGENT, Slots, row
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import add_up, concatenate, contract, pick, stack
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import GeomPoses
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.transforms.derivatives import partials, with_derivative_of
from mjxctrl.physics.transforms.loops import if_any, map_rows

_WIDTH = GEOMETRY.stop - GEOMETRY.start


def columns(m: Model) -> int:
    """Of a point's `partials`."""
    return _WIDTH * (12 if isinstance(m.geom_size, jax.Array) else 6)


def with_partials(
    m: Model, collide: Callable[[Geom, Geom], Sequence[Point]], a: Geom, b: Geom, margin: Array
) -> list[Point]:
    points, count = collide(a, b), columns(m) // _WIDTH

    def changed(change: Array) -> Array:
        shift, turn, *growth = change.reshape(-1, 3, 1)
        axes = (vec.column(b.mat, i) for i in range(3))
        moved = b._replace(pos=b.pos + shift, mat=stack((x + vec.cross(turn, x) for x in axes), -2))
        if not growth:
            return stack(map(row, collide(a, moved)))
        grown = a._replace(size=a.size + growth[0]), moved._replace(size=b.size + growth[1])
        return stack(map(row, collide(*grown)))

    touches = functools.reduce(jnp.minimum, (x.dist for x in points)) < margin
    none = jnp.zeros((count, len(points), len(touches), _WIDTH, touches.shape[-1]))
    found = if_any(touches, lambda: partials(changed, count) + none, none)
    return [x._replace(partials=concatenate(list(found[:, i]), 1)) for i, x in enumerate(points)]


def following_geoms(m: Model, poses: GeomPoses, pairs: Pairs, slots: Slots) -> Slots:
    """Without the partials, and with a geometry that has their derivative."""
    centres, axes = jax.lax.stop_gradient(poses)
    # Each geom's twist is the derivative of these.
    turns = add_up(vec.cross(vec.column(axes, i), vec.column(poses.geom_xmat, i)) for i in range(3))
    twists = concatenate([poses.geom_xpos, turns / 2], 1)

    def follow(table: Array) -> Array:
        pair = table[:, PAIR].astype(jnp.int32)
        a, b = (pick(geoms[:, None], pair) for geoms in (pairs.first, pairs.second))
        (shift, turn), centre = jnp.split(pick(twists, a), 2, 1), pick(centres, a)

        def at(point: Array) -> Array:
            return shift + vec.cross(turn, point - centre)

        changes = [pick(twists, b) - concatenate([at(pick(centres, b)), turn], 1)]
        changes += [pick(m.geom_size, x) for x in (a, b) if isinstance(m.geom_size, jax.Array)]
        slopes = table[:, GEOMETRY.stop :].reshape(len(table), -1, _WIDTH, table.shape[-1])
        carried = Point(
            jnp.zeros_like(table[:, PAIR]),
            at(table[:, POS]),
            *(vec.cross(turn, table[:, x]) for x in (NORMAL, TANGENT)),
        )
        change = row(carried) + contract(slopes, concatenate(changes, 1)[:, :, None], 1)
        geometry = with_derivative_of(table[:, GEOMETRY], change)
        return concatenate([table[:, : GEOMETRY.start], geometry], 1)

    return slots._replace(table=map_rows(follow, slots.used, slots.table))
