"""Convex polygons in space, one a lane: cutting them by planes, and choosing four corners."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import bitsets
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import collapse, pick, stack
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

_ON_PLANE = 1e-10  # C's tolerance, for a plane whose normal is as long as its edge.


class Polygon(NamedTuple):
    corners: Array  # (room, 3, L)
    size: Array  # (L,): how many corners it has.

    @property
    def filled(self) -> Array:
        return _ranks(len(self.corners)) < self.size

    def keeping(self, corners: Array, kept: Array) -> "Polygon":
        words, room = bitsets.to_words(materialize(kept)), len(self.corners)
        places = materialize(bitsets.nth_set(words, _ranks(room)))
        return Polygon(pick(materialize(corners), places), jnp.minimum(bitsets.count(words), room))


def cut(polygon: Polygon, point: Array, inward: Array, is_segment: Array) -> Polygon:
    """The part on the `inward` side of a plane, by Sutherland and Hodgman's method."""
    ranks, start = _ranks(len(polygon.corners)), polygon.corners
    end = vec.choose(ranks + 1 < polygon.size, jnp.roll(start, -1, 0), start[0])
    before, after = materialize([vec.dot(x - point, inward) for x in (start, end)])
    was_inside, is_inside = before > -_ON_PLANE, after > -_ON_PLANE
    share = jnp.clip(before / jnp.where(was_inside == is_inside, 1, before - after), 0, 1)
    crosses = (was_inside != is_inside) & jnp.where(was_inside, share > 0, share < 1)
    crosses &= ~is_segment | (ranks == 0)  # A segment's way back crosses at the same point.
    corners = jnp.stack([start + vec.scale(end - start, share), end], 1)
    kept = jnp.stack([crosses, is_inside], 1) & polygon.filled[:, None]
    return polygon.keeping(collapse(corners), collapse(kept))


class _Calipers(NamedTuple):
    trial: Array  # (4, L): corners in cyclic order.
    best: Array
    area: Array
    mover: Array  # Which of the four goes on next.


def largest_quadrilateral(polygon: Polygon) -> Array:
    """(4, 3, L), by rotating calipers. Up to four corners stay as they are.

    For each first corner in turn, the fourth moves on while the area grows. After each of its
    moves the third goes as far as it gains, and then the second.
    """
    count, role = polygon.size, _ranks(4)

    def area(trial: Array) -> Array:
        a, b, c, d = materialize(pick(polygon.corners, trial))
        return vec.norm(vec.cross(a - c, b - d))

    def following(corner: Array) -> Array:
        return jnp.where(corner + 1 < count, corner + 1, 0)

    def unfinished(at: _Calipers) -> Array:
        return (count > 4) & (at.trial[0] < count)

    def advance(at: _Calipers) -> _Calipers:
        moved = jnp.where(role == at.mover, following(at.trial), at.trial)
        is_blocked = (moved[1] == moved[2]) | (moved[2] == moved[3]) | (moved[3] == moved[0])
        gains = unfinished(at) & ~is_blocked & ((reached := area(moved)) > at.area)
        turned = [at.trial[0] + 1]
        for corner in at.trial[1:]:  # Each is pushed on by the one behind it.
            turned.append(jnp.where(corner == turned[-1], following(corner), corner))
        turns = unfinished(at) & ~gains & (at.mover == 3)
        mover = jnp.where(gains, jnp.minimum(at.mover, 2), jnp.where(at.mover == 2, 1, 3))
        return _Calipers(
            jnp.where(gains, moved, jnp.where(turns, stack(turned), at.trial)),
            jnp.where(gains, moved, at.best),
            jnp.where(gains, reached, at.area),
            mover.astype(jnp.int32),
        )

    first = role + jnp.zeros_like(count)
    start = _Calipers(first, first, area(first), jnp.full_like(count, 3))
    end = jax.lax.while_loop(lambda at: unfinished(at).any(), advance, start)
    return pick(polygon.corners, end.best)


def _ranks(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int32)[:, None]
