"""Simple shapes that enclose geoms, for the broad phase."""

import functools

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.colliders import capsules
from mjxctrl.physics.engine.collision.hulls import mesh_vertices
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import contract, numpy_for, stack
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import GeomPoses
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX, CAPSULE, CYLINDER, ELLIPSOID, MESH, PLANE, SPHERE
from mjxctrl.physics.transforms.fusion import materialize

_SLACK = 1e-4  # Metres. Covers the rounding of the bound.


def capsule_distance(m: Model, poses: GeomPoses, first: np.ndarray, second: np.ndarray) -> Array:
    """The distance between capsules that enclose the geoms. The first may be planes instead."""
    geoms, places = np.unique([first, second], return_inverse=True)
    (i, j), centre = places.reshape(2, -1), poses.geom_xpos[geoms]
    axis, half, radius = _enclosing_capsules(m, poses, geoms)
    a, b, gap = materialize((axis[i], axis[j], centre[j] - centre[i]))
    if m.geom_type[first[0]] == PLANE:
        return vec.dot(gap, a) - jnp.abs(vec.dot(b, a)) * half[j] - radius[j] - _SLACK
    guess = capsules.nearest_on_line(a, b, gap)
    on_a, on_b = capsules.clamp_to_segments(guess, a, half[i], b, half[j], gap)
    between = [
        g + y * on_b - x * on_a for g, x, y in zip(*map(vec.parts, (gap, a, b)), strict=True)
    ]
    return jnp.sqrt(sum(x * x for x in between)) - (radius[i] + radius[j] + _SLACK)


def box_distance(m: Model, poses: GeomPoses, first: np.ndarray, second: np.ndarray) -> Array:
    """The widest gap along a face's normal between boxes round the geoms, or a plane and a box."""
    geoms, places = np.unique([first, second], return_inverse=True)
    offset, half = _enclosing_boxes(m, geoms)
    mat = materialize(poses.geom_xmat[geoms])
    centre = materialize(poses.geom_xpos[geoms] + vec.apply(mat, offset))
    i, j = places.reshape(2, -1)
    a, b, gap = materialize((mat[i], mat[j], centre[j] - centre[i]))
    if m.geom_type[first[0]] == PLANE:
        up = vec.column(a, 2)
        return vec.dot(gap, up) - vec.dot(jnp.abs(vec.unapply(b, up)), half[j]) - _SLACK
    cosines = materialize(jnp.abs(contract(a[:, :, :, None], b[:, :, None], 1)))
    of_a = jnp.abs(vec.unapply(a, gap)) - half[i] - vec.apply(cosines, half[j])
    of_b = jnp.abs(vec.unapply(b, gap)) - half[j] - vec.unapply(cosines, half[i])
    return functools.reduce(jnp.maximum, vec.parts(materialize(jnp.maximum(of_a, of_b)))) - _SLACK


def half_extents(m: Model, poses: GeomPoses, geoms: np.ndarray) -> Array:
    """(geoms, 3, L): how far each geom, with its margin, reaches along the world's axes."""
    kind, xp = m.geom_type[geoms, None, None], numpy_for(m.geom_size)
    size, is_rod = m.geom_size[geoms], (kind == CAPSULE) | (kind == CYLINDER)
    hull = np.abs(m.compiled.geom_aabb[geoms].reshape(-1, 2, 3, 1)).sum(1)
    # Each shape is a box swept by an ellipsoid, either of which may be flat or a point.
    box = size * (kind == BOX) + size[:, 1:2] * is_rod * vec.Z + hull * (kind == MESH)
    rounded = (is_rod | (kind == SPHERE)) * (1 - (kind == CYLINDER) * vec.Z)
    ellipsoid = xp.where(kind == ELLIPSOID, size, size[:, :1] * rounded)
    mat, margin = materialize(poses.geom_xmat[geoms]), m.geom_margin[geoms, None]
    beyond = numpy_for(margin).maximum(margin, 0) + _SLACK
    return vec.apply(jnp.abs(mat), box) + vec.norm(mat * ellipsoid[:, None]) + beyond


def _enclosing_boxes(m: Model, geoms: np.ndarray) -> tuple[Array, Array]:
    """The centre and half sizes for each geom, in its own frame."""
    kind, size = m.geom_type[geoms, None, None], m.geom_size[geoms]
    is_round = np.isin(kind, [SPHERE, CAPSULE, CYLINDER])
    radius = size[:, :1] * (1 - (kind == CYLINDER) * vec.Z)
    rod = radius + size[:, 1:2] * (kind != SPHERE) * vec.Z
    offset, hull = np.split(m.compiled.geom_aabb[geoms, :, None] * (kind == MESH), 2, 1)
    return offset, hull + rod * is_round + size * np.isin(kind, [ELLIPSOID, BOX])


def _enclosing_capsules(m: Model, poses: GeomPoses, geoms: np.ndarray) -> tuple[Array, ...]:
    """The axis, half length and radius for each geom."""
    kind, size, xp = m.geom_type[geoms, None], m.geom_size[geoms], numpy_for(m.geom_size)
    is_rod, is_solid = (kind == CAPSULE) | (kind == CYLINDER), (kind == ELLIPSOID) | (kind == BOX)
    longest = np.where((is_solid | (kind == MESH))[:, 0], m.compiled.geom_size[geoms].argmax(1), 2)
    length, width, depth = (m.geom_size[geoms, (longest + i) % 3] for i in range(3))
    girth = xp.where(kind == BOX, xp.hypot(width, depth), xp.maximum(width, depth))
    half = xp.where(kind == BOX, length, xp.maximum(length - girth, 0))
    half = xp.where(is_rod, size[:, 1], half * is_solid)
    radius = xp.where(is_rod, size[:, 0], xp.where(is_solid, girth, m.geom_rbound[geoms]))
    fitted = np.zeros((2, len(geoms), 1))
    for i in np.flatnonzero(kind == MESH):
        vertices = mesh_vertices(m.compiled, m.geom_dataid[geoms[i]])
        fitted[:, i, 0] = _smallest_capsule(vertices, longest[i])
    half, radius = xp.where(kind == MESH, fitted, stack([half, radius]))
    return poses.geom_xmat[geoms, :, longest], half, radius


def _smallest_capsule(vertices: np.ndarray, axis: int) -> tuple[float, float]:
    """The half length and radius of one that lies about the origin, along this axis."""
    along, across = np.abs(vertices[:, axis]), np.hypot(*np.delete(vertices, axis, 1).T)
    half = np.linspace(0, along.max(), 9)
    radius = np.hypot(np.maximum(along - half[:, None], 0), across).max(1)
    best = np.argmin(radius**2 * (2 * radius + 3 * half))
    return half[best], radius[best]
