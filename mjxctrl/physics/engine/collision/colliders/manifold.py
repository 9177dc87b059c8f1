"""Up to four contacts between convex geoms that lie flat on one another: C's native multiccd.

The search gives one contact, and the vertices of each geom that it is a mix of. If two faces
through those vertices are within five degrees of parallel, one is clipped by the other. Failing
that, an edge that lies along a face is clipped by it. Otherwise the one contact stays.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.colliders import clipping, gjk
from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.collision.polytopes import OfGeoms, Polytope
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import any_of, least, stack, total
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.batching import choose
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import if_any

_PARALLEL, _PERPENDICULAR = float(np.cos(0.0889)), float(np.sin(0.0889))

Carry = TypeVar("Carry")


class _Feature(NamedTuple):
    """The vertex, edge or face at which one of the two geoms touches."""

    shape: Polytope
    vertices: Array  # (4, pairs, L), with repeats.
    size: Array  # How many of those differ.
    faces: Array  # (2, pairs, L): the two through them all that best face the other geom.
    facing: Array  # The cosines of those, or -1 if there is no such face.


def convex_convex(a: Geom, b: Geom, margin: Array) -> list[Point]:
    found, origin, gap = materialize(gjk.witness(a, b, margin)), a.pos, b.pos - a.pos
    shapes = OfGeoms(a._replace(pos=jnp.zeros_like(gap))), OfGeoms(b._replace(pos=gap))
    first, *others = (x._replace(pos=origin + x.pos) for x in patch(*shapes, found, margin))
    single = found.point._replace(pos=origin + found.point.pos)
    return [single.unless(first.dist < jnp.inf, first), *others]


def patch(a: Polytope, b: Polytope, found: gjk.Witness, margin: Array) -> list[Point]:
    """Four points, of which none exists unless the two shapes touch and lie flat."""
    point, touches = found.point, found.point.dist < margin

    def clip() -> tuple[Array, ...]:
        features = (
            _feature(a, found.on_first, point.normal),
            _feature(b, found.on_second, -point.normal),
        )
        return _patch(*features, touches, margin)

    none: tuple[Array, ...] = (
        jnp.full((4, *point.dist.shape), jnp.inf, float),
        jnp.stack([point.pos] * 4),
        point.normal,
    )
    dist, pos, normal = if_any(touches, clip, none)
    return [Point(dist[i], pos[i], normal) for i in range(4)]


def _feature(shape: Polytope, points: Array, outward: Array) -> _Feature:
    vertices = materialize(shape.vertex_at(points))
    repeats = [any_of(vertices[:i] == vertices[i]) for i in range(1, 4)]

    def consider(rank: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        (faces, facing), face = best, materialize(shape.around(vertices[0], rank)[0])
        has = _repeat(
            shape.sides(face), lambda i, x: x | (shape.corner(face, i) == vertices), vertices < 0
        )
        is_through = (rank < shape.degree(vertices[0])) & ~any_of(~has)
        cosine = jnp.where(is_through, vec.dot(shape.normal(face), outward), -1)
        leads, follows = cosine > facing[0], cosine > facing[1]

        def ranked(new: Array, old: Array) -> Array:
            second = jnp.where(leads, old[0], jnp.where(follows, new, old[1]))
            return stack([jnp.where(leads, new, old[0]), second])

        return ranked(face, faces), ranked(cosine, facing)

    none: tuple[Array, Array] = (
        jnp.zeros_like(vertices[:2]),
        jnp.full(vertices[:2].shape, -1.0, float),
    )
    faces, facing = _repeat(shape.degree(vertices[0]), consider, none)
    return _Feature(shape, vertices, 4 - total(jnp.int32(stack(repeats))), faces, facing)


def _patch(first: _Feature, second: _Feature, touches: Array, margin: Array) -> tuple[Array, ...]:
    """The distances and positions of four points, (4, pairs, ...), and their normal."""
    is_flat, *matched = _parallel_faces(first, second)
    faces = [
        jnp.where(is_flat, x, y.faces[0]) for x, y in zip(matched, (first, second), strict=True)
    ]
    faces = materialize(faces)
    normals = materialize([first.shape.normal(faces[0]), second.shape.normal(faces[1])])
    first_lies, first_edge = _lying_edge(first, second, normals[1])
    second_lies, second_edge = _lying_edge(second, first, normals[0])
    prefers_second = second_lies & ((second.size < first.size) | (second.facing[0] == -1))
    swaps = (
        ~is_flat & first_lies & ~prefers_second
    )  # Then the second geom's face does the clipping.

    def either(read: Callable[[Polytope, Array], Array]) -> Array:
        own, other = read(first.shape, faces[0]), read(second.shape, faces[1])
        return jnp.where(swaps if own.ndim == 2 else swaps[:, None], other, own)

    def corner(rank: Array | int) -> Array:
        return either(lambda shape, face: shape.position(shape.corner(face, rank)))

    room = max(4, max(2, second.shape.most_sides) + first.shape.most_sides)
    ranks = np.arange(room, dtype=np.int32)[:, None, None]
    edge = vec.choose(swaps, first_edge, second_edge)[np.minimum(ranks.ravel(), 1)]
    subject = vec.choose(is_flat, second.shape.position(second.shape.corner(faces[1], ranks)), edge)
    exists = touches & (is_flat | first_lies | second_lies)
    count = exists * jnp.where(is_flat, second.shape.sides(faces[1]), 2)
    up, sides = vec.choose(swaps, normals[1], normals[0]), exists * either(Polytope.sides)
    count, points = _clip(subject, count, is_flat, corner, sides, up, margin)

    is_reversed = ~is_flat & (count == 2) & (vec.dot(points[1] - points[0], edge[1] - edge[0]) < 0)
    points = vec.choose(is_reversed, points[np.array([1, 0, 2, 3])], points)

    height = vec.dot(points - corner(0), up)
    inward = vec.choose(is_flat, normals[1], -up)
    dist = -height * vec.dot(up, inward)
    pos = points - vec.scale(up, height) - vec.scale(inward, dist / 2)
    return jnp.where(ranks[:4] < count, dist, jnp.inf), pos, vec.choose(swaps, inward, -inward)


def _parallel_faces(first: _Feature, second: _Feature) -> list[Array]:
    """Whether any two are, and the two that are the most so."""
    i, j = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    cosines = vec.dot(first.shape.normal(first.faces)[i], second.shape.normal(second.faces)[j])
    oppose = (first.facing[i] > _PERPENDICULAR) & (second.facing[j] > _PERPENDICULAR)
    cosine, *faces = least(jnp.where(oppose, cosines, 0), first.faces[i], second.faces[j])
    return [cosine < -_PARALLEL, *faces]


def _lying_edge(own: _Feature, other: _Feature, normal: Array) -> tuple[Array, Array]:
    """Whether an edge lies along the other's face, which has this normal, and its two ends."""
    shape, start = own.shape, own.vertices[0]
    here = shape.position(start)

    def lies(direction: Array) -> Array:
        return jnp.abs(vec.dot(direction, normal)) < _PERPENDICULAR * vec.norm(direction)

    def consider(rank: Array, end: Array) -> Array:
        neighbour = shape.around(start, rank)[1]
        is_first = (end == start) & (rank < shape.degree(start))
        return jnp.where(is_first & lies(shape.position(neighbour) - here), neighbour, end)

    other_end = least(jnp.int32(own.vertices == start), own.vertices)[1]
    ends = stack([here, shape.position(_repeat(shape.degree(start), consider, other_end))])
    ends = shape.side_facing(normal, ends)
    return (own.size < 3) & (other.facing[0] > _PARALLEL) & lies(ends[1] - ends[0]), ends


def _clip(
    subject: Array,
    count: Array,
    is_face: Array,
    corner: Callable[[Array | int], Array],
    sides: Array,
    up: Array,
    margin: Array,
) -> tuple[Array, Array]:
    """How many corners of its part over a face are within the margin, and four of them."""
    pairs, lanes = count.shape

    def by_lane(x: Array, components: int = 0) -> Array:
        """With each pair in a lane of its own."""
        x = jnp.swapaxes(x, -3, -2) if components else x
        return jnp.broadcast_to(x, (*x.shape[:-2], pairs, lanes)).reshape(*x.shape[:-2], -1)

    def cut(rank: Array, polygon: clipping.Polygon) -> clipping.Polygon:
        start, end = materialize((corner(rank), corner(jnp.where(rank + 1 < sides, rank + 1, 0))))
        plane = by_lane(start, 3), by_lane(vec.cross(end - start, up), 3)
        after = clipping.cut(polygon, *plane, by_lane(~is_face))
        return choose(by_lane(rank < sides), after, polygon)

    polygon = _repeat(sides, cut, clipping.Polygon(by_lane(subject, 3), by_lane(count)))
    height = vec.dot(polygon.corners - by_lane(corner(0), 3), by_lane(up, 3))
    polygon = polygon.keeping(polygon.corners, polygon.filled & (height <= by_lane(margin)))
    points = clipping.largest_quadrilateral(polygon).reshape(4, 3, pairs, lanes)
    return polygon.size.reshape(pairs, lanes), jnp.swapaxes(points, 1, 2)


def _repeat(counts: Array, body: Callable[[Array, Carry], Carry], start: Carry) -> Carry:
    """As often as the largest of the counts."""
    return jax.lax.fori_loop(jnp.int32(0), jnp.int32(counts.max()), body, start)
