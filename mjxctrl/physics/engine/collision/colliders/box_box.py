"""Box against box: separating axes, then one point for crossed edges or a patch for a face."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.colliders import capsules
from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import least, stack
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

_SQUARE = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)], np.float32)[:, None, :, None]


def box_box(a: Geom, b: Geom, margin: Array) -> list[Point]:
    gap = b.pos - a.pos
    axes = stack(vec.column(box.mat, i) for box in (a, b) for i in range(3))

    def overlap(normals: Array) -> Array:
        extents = (vec.dot(jnp.abs(vec.unapply(box.mat, normals)), box.size) for box in (a, b))
        return materialize(sum(extents) - jnp.abs(vec.dot(normals, gap)))

    face_overlap, face_normal, face = materialize(
        least(overlap(axes), axes, np.arange(6)[:, None, None])
    )
    edges_a, edges_b = axes[np.arange(9) // 3], axes[3 + np.arange(9) % 3]
    crosses = vec.cross(edges_a, edges_b)
    normals = vec.unit(crosses)
    overlaps = jnp.where(
        vec.dot(crosses, crosses) < jnp.finfo(gap.dtype).eps, jnp.inf, overlap(normals)
    )
    edge_overlap, edge_normal, edge_a, edge_b = materialize(
        least(overlaps, normals, edges_a, edges_b)
    )

    # As in C, edges that are nearly a face must beat it by a clear margin.
    like_face = jnp.abs(vec.dot(edge_normal, face_normal)) > 0.99
    lead = jnp.where(like_face, 0.05, 1e-6) * jnp.abs(face_overlap)
    edges_cross = edge_overlap < face_overlap - lead
    near = jnp.minimum(face_overlap, edge_overlap) > -margin

    def towards_b(normal: Array) -> Array:
        return vec.choose(vec.dot(normal, gap) < 0, -normal, normal)

    crossing = _crossed_edges(a, b, towards_b(edge_normal), edge_a, edge_b)
    patch = _face_patch(a, b, towards_b(face_normal), face)
    return [crossing.only_if(near & edges_cross), *(x.only_if(near & ~edges_cross) for x in patch)]


def _crossed_edges(a: Geom, b: Geom, normal: Array, edge_a: Array, edge_b: Array) -> Point:
    def edge(box: Geom, direction: Array, outward: Array) -> tuple[Array, Array]:
        along = jnp.abs(vec.unapply(box.mat, direction)) > 0.5
        corner = jnp.where(vec.unapply(box.mat, outward) < 0, -box.size, box.size)
        return vec.apply(box.mat, corner * ~along), vec.dot(box.size, 1.0 * along)

    (middle_a, half_a), (middle_b, half_b) = edge(a, edge_a, normal), edge(b, edge_b, -normal)
    gap = b.pos - a.pos + middle_b - middle_a
    guess = capsules.nearest_on_line(edge_a, edge_b, gap)
    on_a, on_b = materialize(capsules.clamp_to_segments(guess, edge_a, half_a, edge_b, half_b, gap))
    between = gap + vec.scale(edge_b, on_b) - vec.scale(edge_a, on_a)
    return Point(
        vec.dot(between, normal), a.pos + middle_a + vec.scale(edge_a, on_a) + between / 2, normal
    )


def _face_patch(a: Geom, b: Geom, normal: Array, face: Array) -> list[Point]:
    """The corners of the part of one box's face that lies over the other's, the reference face."""
    of_a = face < 3
    pos, other_pos = vec.choose(of_a, a.pos, b.pos), vec.choose(of_a, b.pos, a.pos)
    size, other_size = vec.choose(of_a, a.size, b.size), vec.choose(of_a, b.size, a.size)
    mat, other_mat = (jnp.where(of_a[:, None, None], *x) for x in ((a.mat, b.mat), (b.mat, a.mat)))
    outward = vec.choose(of_a, normal, -normal)
    frame, size = _turned_to_face(mat, size, outward)
    other_frame, other_size = _turned_to_face(other_mat, other_size, -outward)

    # The incident face, with x and y along the reference face and z above it.
    u, v, w = (
        vec.unapply(frame, vec.scale(vec.column(other_frame, i), other_size[:, i]))
        for i in range(3)
    )
    centre, u, v = materialize((vec.unapply(frame, other_pos - pos) + w - vec.Z * size, u, v))
    corners, valid = _clip(centre, u, v, size[:, :2])

    dist = corners[:, :, 2]
    where = pos + vec.apply(frame, corners * (1 - vec.Z / 2) + vec.Z * size)
    return [Point(*x, normal).only_if(ok) for *x, ok in zip(dist, where, valid, strict=True)]  # type: ignore[call-arg]


def _turned_to_face(mat: Array, size: Array, direction: Array) -> tuple[Array, Array]:
    """The box's axes and sizes, cycled so that z is the face that looks most in `direction`."""
    facing = vec.unapply(mat, direction)
    cycles = [[(i + 1) % 3, (i + 2) % 3, i] for i in range(3)]
    frames, sizes = stack(mat[:, :, x] for x in cycles), stack(size[:, x] for x in cycles)
    _, frame, size = least(-jnp.abs(stack(vec.parts(facing))), frames, sizes)
    flip = jnp.where(vec.dot(vec.column(frame, 2), direction) < 0, -1, 1)
    return frame * vec.vector([1 + 0 * flip, 1 + 0 * flip, flip])[:, None], size


def _clip(centre: Array, u: Array, v: Array, half: Array) -> tuple[Array, Array]:
    """The twelve possible corners of a parallelogram cut to a rectangle, and which exist."""
    # Boxes of one size are often flush. A slightly larger rectangle keeps such edges in one piece.
    half = half * (1 + 100 * jnp.finfo(centre.dtype).eps)
    starts = centre + u * _SQUARE[:, :, :1] + v * _SQUARE[:, :, 1:]
    spans = jnp.roll(starts, -1, axis=0) - starts
    pace = jnp.where(spans[:, :, :2] == 0, vec.TINY**2, spans[:, :, :2])
    one, other = (-half - starts[:, :, :2]) / pace, (half - starts[:, :, :2]) / pace
    enter = jnp.maximum(jnp.maximum(*vec.parts(jnp.minimum(one, other))), 0)
    leave = jnp.minimum(jnp.minimum(*vec.parts(jnp.maximum(one, other))), 1)

    # The rectangle's own corners, in the parallelogram's coordinates.
    (x, y), (ux, uy, _), (vx, vy, _) = (
        vec.parts(_SQUARE * half - centre[:, :2]),
        vec.parts(u),
        vec.parts(v),
    )
    s, t = (x * vy - y * vx) / (ux * vy - uy * vx), (y * ux - x * uy) / (ux * vy - uy * vx)

    cut = [starts + vec.scale(spans, enter), starts + vec.scale(spans, leave)]
    corners = jnp.concatenate([*cut, centre + vec.scale(u, s) + vec.scale(v, t)])
    exist = [enter < leave, (enter < leave) & (leave < 1), (jnp.abs(s) < 1) & (jnp.abs(t) < 1)]
    return corners, jnp.concatenate(exist)
