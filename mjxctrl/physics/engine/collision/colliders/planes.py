"""A plane against ellipsoids, cylinders, boxes and meshes."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.colliders import support
from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.derivatives import is_differentiating, with_derivative_of
from mjxctrl.physics.transforms.fusion import materialize


def plane_ellipsoid(plane: Geom, ellipsoid: Geom, margin: Array) -> list[Point]:
    return [_touch(plane, ellipsoid, support.support(ellipsoid, -plane.axis))]


def plane_box(plane: Geom, box: Geom, margin: Array) -> list[Point]:
    """The corners on the plane's side of the centre."""
    signs = (np.array(corner[::-1])[:, None] for corner in itertools.product((-1, 1), repeat=3))
    return [_touch_if_low(plane, box, vec.apply(box.mat, sign * box.size)) for sign in signs]


def plane_cylinder(plane: Geom, cylinder: Geom, margin: Array) -> list[Point]:
    """The lowest point of each rim, and two more that make a triangle on the lower rim."""
    axis = vec.scale(cylinder.axis, jnp.where(vec.dot(cylinder.axis, plane.axis) > 0, -1, 1))
    downhill = vec.cross(axis, vec.cross(axis, plane.axis))
    is_flat = vec.dot(downhill, downhill) < (10 * jnp.finfo(axis.dtype).eps) ** 2
    rim = vec.choose(is_flat, vec.column(cylinder.mat, 0), vec.unit(downhill))
    if is_differentiating():  # Near flat, the least tilt would swing the points round the rim.
        is_level = vec.dot(downhill, downhill) < jnp.finfo(axis.dtype).eps
        fixed = vec.apply(cylinder.mat, jax.lax.stop_gradient(vec.unapply(cylinder.mat, rim)))
        rim = with_derivative_of(rim, vec.choose(is_level, fixed, rim))
    rim, cap = vec.scale(rim, cylinder.size[:, 0]), vec.scale(axis, cylinder.size[:, 1])
    aside = 0.75**0.5 * vec.cross(rim, axis)
    offsets = cap + rim, rim - cap, cap - rim / 2 + aside, cap - rim / 2 - aside
    *points, last = (_touch(plane, cylinder, offset) for offset in offsets)
    # The last two are level. As in C, rounding must not rank them for a sensor of the deepest.
    level = points[-1].dist
    dist = with_derivative_of(level, last.dist) if is_differentiating() else level
    return [*points, last._replace(dist=dist)]


def plane_mesh(plane: Geom, mesh: Geom, margin: Array) -> list[Point]:
    """The lowest vertex, and up to three more of its face that lies flattest on the plane."""
    patch = mesh.hulls.patch(materialize(-vec.unapply(mesh.mat, plane.axis)))
    return [_touch_if_low(plane, mesh, vec.apply(mesh.mat, patch[:, i])) for i in range(4)]


def _touch(plane: Geom, geom: Geom, offset: Array) -> Point:
    dist = vec.dot(geom.pos - plane.pos + offset, plane.axis)
    return Point(dist, geom.pos + offset - vec.scale(plane.axis, dist / 2), plane.axis)


def _touch_if_low(plane: Geom, geom: Geom, offset: Array) -> Point:
    return _touch(plane, geom, offset).only_if(vec.dot(offset, plane.axis) <= 0)
