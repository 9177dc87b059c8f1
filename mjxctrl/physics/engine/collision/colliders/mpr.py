"""Minkowski portal refinement: C's contact between convex geoms where `nativeccd` is disabled.

D is the set of differences between a point of the first geom and one of the second. A ray runs from
the difference of their centres through the origin. The portal is a triangle of points of D that the
ray passes through, and it is pushed outward until it lies on D's surface. The geoms overlap if the
origin is then behind it. That is not the least overlap, and flat sides touch at a point that
depends on the path taken, so each step here chooses as C's does.

All is in the first geom's frame, where float32 resolves nanometres on geoms the size of a hand.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.colliders.support import local_support, rounding
from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import add_up, concatenate, contract, least, total
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

_ZERO = 2.0**-52  # C takes less for nothing, whatever its units.
_SPARE_STEPS = 30  # For reaching the origin, on which C sets no limit.
# The ray misses the portal; it passes through; and three ways for the search to end.
_AIMING, _PUSHING, _OVERLAP, _HEAD_ON, _APART = range(5)


class _Search(NamedTuple):
    corners: Array  # (3, pairs, 6, L): points of D, each with its point of the first geom.
    normal: Array
    stage: Array
    pushes: Array  # Since the portal passed the origin.
    steps: Array


def touch(a: Geom, b: Geom, margin: Array, tolerance: float, iterations: int) -> Point:
    """The contact of two geoms that are each grown by half the margin."""
    turn = contract(a.mat[:, :, :, None], b.mat[:, :, None], 1)
    gap = vec.unapply(a.mat, b.pos - a.pos)

    def corner(normal: Array) -> Array:
        on_a = local_support(a, normal) + vec.scale(normal, rounding(a) + margin / 2)
        on_b = local_support(b, -vec.unapply(turn, normal))
        on_b = gap + vec.apply(turn, on_b) - vec.scale(normal, rounding(b) + margin / 2)
        return materialize(concatenate([on_a - on_b, on_a], -2))

    centre = materialize(vec.choose(vec.dot(gap, gap) < _ZERO**2, 10 * _ZERO * vec.X, -gap))
    search = _search(corner, centre, tolerance, iterations)
    depth, pos, normal = _contact(search, centre)
    point = Point(margin - depth, a.pos + vec.apply(a.mat, pos), vec.apply(a.mat, normal))
    return point.only_if((search.stage == _OVERLAP) | (search.stage == _HEAD_ON))


def _search(
    corner: Callable[[Array], Array], centre: Array, tolerance: float, iterations: int
) -> _Search:
    epsilon = jnp.finfo(centre.dtype).eps

    def advance(search: _Search) -> _Search:
        corners, normal, stage, pushes, steps = search
        new = corner(normal)
        reach, heights = vec.dot(new[:, :3], normal), vec.dot(corners[:, :, :3], normal)
        gain = reach - jnp.maximum(jnp.maximum(heights[0], heights[1]), heights[2])
        is_pushing, passed = stage == _PUSHING, heights[0] > -_ZERO
        arrived = is_pushing & ((gain < tolerance) | (pushes > iterations))

        # Which side of the plane through the ray and the new point each corner is on.
        across = vec.cross(new[:, :3], centre)
        sides = vec.dot(corners[:, :, :3], across)
        noise = _ZERO + epsilon * vec.dot(jnp.abs(corners[:, :, :3]), jnp.abs(across))
        aiming = jnp.where(sides[0] < -noise[0], 1, jnp.where(sides[1] > noise[1], 0, 2))
        pushing = jnp.where(
            sides[0] > 0, jnp.where(sides[1] > 0, 0, 2), jnp.where(sides[2] > 0, 1, 0)
        )
        replaced = jnp.where(is_pushing, pushing, jnp.where(steps < 2, 1 - steps, aiming))
        replaced = materialize(jnp.where(arrived | (stage > _PUSHING), -1, replaced))
        corners = vec.choose(np.arange(3)[:, None, None] == replaced, new, corners)

        first, second, third = corners[:, :, :3]
        area = materialize(vec.cross(second - first, third - first))
        after = jnp.where(replaced == 2, _PUSHING, stage)
        after = jnp.where((steps == 0) & (vec.dot(area, area) < _ZERO), _HEAD_ON, after)
        after = jnp.where(arrived, jnp.where(passed, _OVERLAP, _APART), after)
        after = jnp.where(reach >= _ZERO, after, _APART)
        return _Search(
            corners,
            vec.unit(area, normal),
            jnp.where(stage > _PUSHING, stage, after),
            pushes + (is_pushing & passed),
            steps + 1,
        )

    # From these corners, the portal's own normal is C's second direction, and then its third.
    start = (
        concatenate([centre, 0 * centre], -2) * np.array([2, 1, 1], np.float32)[:, None, None, None]
    )
    zero = jnp.zeros_like(centre[:, 0], jnp.int32)
    heading = -vec.scale(centre, 1 / vec.norm(centre))
    return jax.lax.while_loop(
        lambda x: (x.stage <= _PUSHING).any() & (x.steps < iterations + _SPARE_STEPS),
        advance,
        _Search(start, heading, zero + _AIMING, zero, jnp.int32(0)),
    )


def _contact(search: _Search, centre: Array) -> tuple[Array, Array, Array]:
    """The depth and normal of the portal's nearest point, and the position that the ray gives."""
    corners, on_first = search.corners[:, :, :3], search.corners[:, :, 3:]
    spans = jnp.roll(corners, -1, axis=0) - corners
    moments = vec.cross(corners, spans)  # Each is opposite the corner before its own.
    along = jnp.clip(
        -vec.dot(corners, spans) / jnp.maximum(vec.dot(spans, spans), vec.TINY**2), 0, 1
    )
    on_edges = corners + vec.scale(spans, along)
    _, nearest = least(vec.dot(on_edges, on_edges), on_edges)
    over = vec.dot(moments, search.normal)
    height = vec.dot(corners[0], search.normal)
    is_over = (over[0] >= 0) & (over[1] >= 0) & (over[2] >= 0)
    nearest = vec.choose(is_over, vec.scale(search.normal, height), nearest)

    shares = jnp.maximum(-vec.dot(moments, centre), vec.TINY**2)
    behind = -vec.dot(centre, search.normal)
    weight = behind / jnp.maximum(behind + height, vec.TINY) / total(shares)
    pos = vec.scale(add_up(vec.scale(on_first[i - 1], shares[i]) for i in range(3)), weight)

    head_on = search.stage == _HEAD_ON
    nearest = vec.choose(head_on, corners[1], nearest)
    pos = vec.choose(head_on, on_first[1] - corners[1] / 2, pos)
    return vec.norm(nearest), pos, vec.unit(nearest, search.normal)
