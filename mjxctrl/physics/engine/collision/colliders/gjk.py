"""One contact between any two convex geoms, from their support functions alone.

The contact's normal is the direction n along which the geoms overlap least: it minimises the
support h(n) of the set D of all differences between a point of the first and one of the second.
GJK finds the point of D nearest to a probe, but only if the probe is outside. So the probe is the
origin where the cores are apart, and otherwise lies just beyond D in the best direction so far. As
that improves the probe moves, and the search settles on a local minimum. That takes a few points
of memory where EPA takes a growing polytope, and finds the same contact unless it is deep.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.colliders.support import core_support, rounding
from mjxctrl.physics.engine.collision.geometry import Geom, Point, contact_frame
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import add_up, concatenate, contract, least, stack, total
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.derivatives import (
    frozen,
    is_differentiating,
    partials,
    with_derivative_of,
)
from mjxctrl.physics.transforms.fusion import materialize

_MAX_ITERATIONS = 60
_EDGES, _FACES = (np.array(list(itertools.combinations(range(4), n))).T for n in (2, 3))

Support = Callable[[Array], Array]


class _Search(NamedTuple):
    corners: Array  # (4, pairs, 6, L): points of D, each with its point of the first geom.
    weights: Array  # (4, pairs, L): the mix of corners that is nearest to the probe.
    probe: Array
    least_overlap: Array
    done: Array
    steps: Array


class Witness(NamedTuple):
    """A contact, and the points of each core that it mixes: (4, pairs, 3, L), with repeats."""

    point: Point
    on_first: Array
    on_second: Array


def convex_convex(a: Geom, b: Geom, margin: Array) -> list[Point]:
    point = witness(a, b, margin).point
    return [point._replace(pos=a.pos + point.pos)]


def witness(a: Geom, b: Geom, margin: Array) -> Witness:
    """All positions are from the first geom's centre."""
    gap = b.pos - a.pos
    axes = [sign * vec.column(geom.mat, i) for geom in (a, b) for i in range(3) for sign in (1, -1)]
    return penetration(
        lambda n: core_support(a, n), rounding(a), b._replace(pos=gap),
        stack([vec.unit(gap), *axes]), jnp.minimum(thickness(a), thickness(b)), margin,
    )  # fmt: skip


def thickness(geom: Geom) -> Array:
    x, y, z = vec.parts(jnp.where(geom.size > 0, geom.size, jnp.inf))
    return jnp.minimum(x, jnp.minimum(y, z))


def penetration(
    first: Support, radius: Array, b: Geom, guesses: Array, scale: Array, margin: Array
) -> Witness:
    """The contact of a core grown by `radius` with `b`, starting from the best of the `guesses`."""
    standoff, grown = scale / 10, radius + rounding(b)
    is_differentiated = is_differentiating()  # Then a corner keeps its direction too.
    tolerance = 4 * jnp.finfo(guesses.dtype).eps * scale

    def corner(normal: Array) -> Array:
        on_first = first(normal)
        points = [on_first - b.pos - core_support(b, -normal), on_first]
        return materialize(concatenate(points + [normal] * is_differentiated, -2))

    def probe(normal: Array, overlap: Array) -> Array:
        return vec.scale(normal, jnp.maximum(overlap + standoff, 0))

    def heading(search: _Search) -> tuple[Array, Array]:
        nearest = total(vec.scale(search.corners, search.weights))
        return nearest, vec.unit(search.probe - nearest[:, :3])

    def refine(search: _Search) -> _Search:
        nearest, normal = heading(search)
        new = corner(normal)
        overlap = vec.dot(normal, new[:, :3])
        better = overlap < search.least_overlap
        settled = ~(overlap - vec.dot(normal, nearest[:, :3]) > tolerance)
        settled &= ~(overlap < search.least_overlap - tolerance)
        done = search.done | settled | (overlap + grown + margin < 0)

        target = vec.choose(better & ~done, probe(normal, overlap), search.probe)
        unused = least(search.weights, np.arange(4)[:, None, None])[1]
        corners = materialize(
            vec.choose((np.arange(4)[:, None, None] == unused) & ~done, new, search.corners)
        )
        weights = jnp.where(done, search.weights, _nearest_mix(corners[:, :, :3] - target))
        lowest = jnp.minimum(overlap, search.least_overlap)
        return _Search(corners, weights, target, lowest, done, search.steps + 1)

    def settle() -> _Search:
        tried = corner(guesses)
        overlap, normal, start = least(vec.dot(guesses, tried[:, :, :3]), guesses, tried)
        search = _Search(
            jnp.stack([start] * 4),
            np.eye(4, 1)[..., None] + jnp.zeros_like(overlap),
            probe(normal, overlap),
            overlap,
            overlap + grown + margin < 0,
            jnp.int32(0),
        )
        return jax.lax.while_loop(
            lambda x: ~x.done.all() & (x.steps < _MAX_ITERATIONS), refine, search
        )

    search = frozen(settle)
    (nearest, normal), corners = heading(search), search.corners
    # Across an edge, the support grows in step with the normal's rounding error. This does not.
    overlap = jnp.minimum(search.least_overlap, vec.dot(normal, nearest[:, :3]))
    if is_differentiated:
        nearest, normal, corners = _implicit(corner, search, nearest, normal, scale)
        overlap = with_derivative_of(overlap, vec.dot(normal, nearest[:, :3]))
    dist = -overlap - grown
    point = Point(dist, nearest[:, 3:6] + vec.scale(normal, radius + dist / 2), normal)
    mixed = vec.choose(search.weights > 0, corners, least(-search.weights, corners)[1])
    return Witness(point, mixed[:, :, 3:6], mixed[:, :, 3:6] - mixed[:, :, :3])


def _implicit(
    corner: Support, search: _Search, nearest: Array, normal: Array, scale: Array
) -> list[Array]:
    """The nearest point, the normal and the corners, which move as the minimum does.

    There the nearest point of D lies along the normal. Where D is curved, a corner slides as the
    normal turns. Where it is flat, the weights shift instead, as if to a slight curve.
    """
    flatness = jax.lax.stop_gradient(jnp.finfo(normal.dtype).eps ** 0.5 * scale)
    tangents = contact_frame(normal, jnp.zeros_like(normal))[:, 1:]

    def turned(by: Array) -> list[Array]:
        turn = contract(tangents, by[:, :, None], 1)
        corners = corner(search.corners[:, :, 6:] + turn)
        corners = with_derivative_of(search.corners, corners)
        spread = corners[:, :, :3] - total(vec.scale(corners, search.weights))[:, :3]
        rise = vec.dot(spread, normal + turn)
        weights = with_derivative_of(search.weights, search.weights * rise / flatness)
        return [total(vec.scale(corners, weights)), normal + turn, corners]

    def aside(by: Array) -> Array:
        point, along, _ = turned(by)
        off = point[:, :3] - vec.scale(along, vec.dot(point[:, :3], along))
        return vec.dot(tangents, off[:, None])

    none = jnp.zeros_like(normal[:, :2])
    (a, b), (c, d) = map(vec.parts, frozen(lambda: partials(lambda x: aside(none + x[:, None]), 2)))
    x, y = vec.parts(aside(none))
    by = vec.scale(vec.vector([c * y - d * x, b * x - a * y]), 1 / (a * d - b * c))
    moved = turned(with_derivative_of(none, by))
    return list(map(with_derivative_of, (nearest, normal, search.corners), moved))


def _nearest_mix(points: Array) -> Array:
    """The weights of the point nearest to the origin on a tetrahedron that does not hold it."""
    corner = np.eye(4)[:, :, None, None]

    start, span = points[_EDGES[0]], points[_EDGES[1]] - points[_EDGES[0]]
    along = jnp.clip(-vec.dot(start, span) / jnp.maximum(vec.dot(span, span), vec.TINY**2), 0, 1)
    on_edges = corner[_EDGES[0]] * (1 - along[:, None]) + corner[_EDGES[1]] * along[:, None]
    to_edges = vec.norm(start + vec.scale(span, along))

    a, b, c = (points[i] for i in _FACES)
    normal = vec.cross(b - a, c - a)
    shares = materialize(vec.barycentric((a, b, c), normal))
    inside = (shares[0] > 0) & (shares[1] > 0) & (shares[2] > 0)
    on_faces = sum(corner[i] * share[:, None] for i, share in zip(_FACES, shares, strict=True))
    foot = add_up(vec.scale(x, share) for x, share in zip((a, b, c), shares, strict=True))
    # A face that holds the foot is nearer than its edges, whatever the rounding says.
    to_faces = jnp.where(inside, vec.norm(foot) * (1 - 4 * jnp.finfo(a.dtype).eps), jnp.inf)

    distances, mixes = materialize(
        (jnp.concatenate([to_edges, to_faces]), jnp.concatenate([on_edges, on_faces]))
    )
    return least(distances[:, None], mixes)[1]
