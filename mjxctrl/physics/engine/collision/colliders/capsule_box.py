"""A capsule or sphere against a box, with the two contact points that C chooses.

All is in the box's frame. The capsule's core is the segment `centre + t * reach`, t in [-1, 1].
"""

import itertools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.colliders import capsules
from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import least, stack, total
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

# The twelve edges: the axis of each, and its middle in half sizes.
_EDGES = [
    (np.eye(3)[axis], np.array(corner[::-1]) * (1 - np.eye(3)[axis]))
    for corner in itertools.product((-1, 1), repeat=3)
    for axis in range(3)
    if corner[2 - axis] < 0
]


def capsule_box(capsule: Geom, box: Geom, margin: Array) -> list[Point]:
    radius, half, size = capsule.size[:, 0], capsules.half_length(capsule), box.size
    centre, axis = materialize(
        [vec.unapply(box.mat, x) for x in (capsule.pos - box.pos, capsule.axis)]
    )

    # A core that pierces the box is first moved clear of it, by the shortest way.
    depth, outward = _depth_of_core(centre, axis, half, size)
    lift = jnp.where(depth > 0, depth + radius, 0)
    centre, reach = materialize((centre + vec.scale(outward, lift), vec.scale(axis, half)))

    first, onward = materialize(_nearest_and_onward(centre, axis, half, size))
    points = []
    for t, exists in ((first, True), (first + onward, (half > 0) & ~jnp.isnan(onward))):
        on_core = centre + vec.scale(reach, t)
        on_box = jnp.clip(on_core, -size, size)
        normal = vec.unit(on_box - on_core, -outward)
        dist = vec.norm(on_box - on_core) - radius
        pos = on_box - vec.scale(normal, dist / 2) - vec.scale(outward, lift / 2)
        point = Point(dist - lift, box.pos + vec.apply(box.mat, pos), vec.apply(box.mat, normal))
        points.append(point.only_if(exists))
    return points


def _depth_of_core(centre: Array, axis: Array, half: Array, size: Array) -> list[Array]:
    """The least overlap over the six separating axes, and its direction out of the box."""
    faces = (vec.X, vec.Y, vec.Z)
    normals = stack([*faces, *(vec.unit(vec.cross(x, axis)) for x in faces)])
    offset = vec.dot(normals, centre)
    overlap = (
        vec.dot(jnp.abs(normals), size) + half * jnp.abs(vec.dot(normals, axis)) - jnp.abs(offset)
    )
    return materialize(least(overlap, vec.choose(offset < 0, -normals, normals)))


def _nearest_and_onward(
    centre: Array, axis: Array, half: Array, size: Array
) -> tuple[Array, Array]:
    """The t nearest to the box, and how much further the second point is: NaN if there is none."""
    reach = vec.scale(axis, half)
    ends = np.array([-1.0, 1.0])[:, None, None]
    tips = centre + vec.scale(reach, ends)
    beyond = jnp.maximum(jnp.abs(tips) - size, 0)
    over_face = total(jnp.asarray(beyond > 0, float), -2) < 2
    to_face, end, tip = least(jnp.where(over_face, vec.norm(beyond), jnp.inf), ends, tips)

    edge_axis, middle = (np.array(x)[:, None, :, None] for x in zip(*_EDGES, strict=True))
    edge_half, gap = vec.dot(edge_axis, size), centre - middle * size
    guess = capsules.nearest_on_line(edge_axis, axis, gap)
    on_edge, on_core = materialize(
        capsules.clamp_to_segments(guess, edge_axis, edge_half, axis, half, gap)
    )
    distance = vec.norm(gap + vec.scale(axis, on_core) - vec.scale(edge_axis, on_edge))
    # C counts it as a corner too if the two lines come nearest beyond the edge's end.
    along = jnp.where(jnp.abs(on_edge) < edge_half, guess, on_edge)
    along = jnp.where(jnp.abs(along) < edge_half, on_edge / edge_half, jnp.sign(along))
    place = middle + vec.scale(edge_axis, along)  # In half sizes.
    to_edge, t, place = materialize(least(distance, on_core / jnp.maximum(half, vec.TINY), place))

    at_edge = to_edge < to_face
    onward = jnp.where(
        at_edge,
        _onward_from_edge(t, place, axis, reach, size),
        _onward_over_face(end, tip, reach, size),
    )
    return jnp.where(at_edge, t, end), onward


def _onward_over_face(end: Array, tip: Array, reach: Array, size: Array) -> Array:
    """From an end over a face, towards the other end for as long as it stays over that face."""
    heading = -vec.scale(reach, end)
    leaves = (jnp.where(heading < 0, -size, size) - tip) / jnp.where(
        heading == 0, vec.TINY, heading
    )
    x, y, z = vec.parts(jnp.where((jnp.abs(tip) > size) | (leaves <= 0), 2, leaves))
    return -end * jnp.minimum(jnp.minimum(x, y), jnp.minimum(z, 2))


def _onward_from_edge(t: Array, place: Array, axis: Array, reach: Array, size: Array) -> Array:
    """From an edge or corner, along the face or edge that the capsule most nearly lies on."""
    pace = jnp.maximum(jnp.abs(reach), vec.TINY)
    across = 2 * size / pace  # How much of t it takes to cross the box along each axis.
    on_rim = jnp.abs(place) >= 1
    inward = on_rim & ((reach > 0) != (place > 0))  # Rising t leads into the box along this axis.
    inwards, is_corner = _count(inward), _count(on_rim) == 3

    def room(way: Array) -> Array:
        return 1 - way * t

    # At an edge, the capsule must lead in across just one of the two faces.
    steepness = jnp.where(on_rim, pace, -1)
    steepest = steepness >= _fold(jnp.maximum, steepness)[:, None]
    way = jnp.where(_count(steepest & inward) > 0, 1, -1)
    to_end_of_edge = size * (1 - jnp.sign(vec.scale(reach, way)) * place) / pace
    limits = jnp.where(steepest, across, jnp.where(on_rim, jnp.inf, to_end_of_edge))
    from_edge = jnp.where(
        inwards == 1, way * jnp.minimum(room(way), _fold(jnp.minimum, limits)), jnp.nan
    )

    # At a corner, one axis differs from the others. The capsule runs along it, or over their face.
    odd = inward == (inwards == 1)[:, None]
    runs_along = _count(odd & (axis**2 > 0.5)) > 0
    way = jnp.where((inwards == 1) == runs_along, 1, -1)
    limit = _fold(jnp.minimum, jnp.where(odd == runs_along[:, None], across, jnp.inf))
    from_corner = jnp.where(
        (inwards == 1) | (inwards == 2), way * jnp.minimum(room(way), limit), jnp.nan
    )
    return jnp.where(is_corner, from_corner, from_edge)


def _count(flags: Array) -> Array:
    return total(flags.astype(jnp.int32), -2)


def _fold(operation: Callable[[Array, Array], Array], v: Array) -> Array:
    x, y, z = vec.parts(v)
    return operation(x, operation(y, z))
