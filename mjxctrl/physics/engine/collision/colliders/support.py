"""Support functions: the point of a convex geom that lies furthest in a direction."""

import jax.numpy as jnp

from mjxctrl.physics.engine.collision.geometry import Geom
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX, CAPSULE, CYLINDER, ELLIPSOID, MESH, SPHERE


def rounding(geom: Geom) -> Array:
    """Spheres and capsules are a point or a segment, their core, grown by this radius."""
    return jnp.where((geom.kind == SPHERE) | (geom.kind == CAPSULE), geom.size[..., 0, :], 0)


def local_support(geom: Geom, direction: Array) -> Array:
    """The furthest point of the geom's core, with both in the geom's own frame."""
    point: Array = 0 * vec.X
    for kind in geom.kinds - {SPHERE}:
        point = vec.choose(geom.kind == kind, _LOCAL[kind](geom, direction), point)
    return point


def core_support(geom: Geom, direction: Array) -> Array:
    """The furthest point of the geom's core, from its centre, in world axes."""
    point = local_support(geom, vec.unapply(geom.mat, direction))
    return vec.apply(geom.mat, point) + jnp.zeros_like(direction)


def support(geom: Geom, direction: Array) -> Array:
    """The furthest point of the geom, from its centre, for a unit direction."""
    return core_support(geom, direction) + vec.scale(direction, rounding(geom))


def _box(geom: Geom, direction: Array) -> Array:
    return jnp.where(direction < 0, -geom.size, geom.size)


def _capsule(geom: Geom, direction: Array) -> Array:
    half = geom.size[..., 1, :]
    return vec.scale(vec.Z, jnp.where(direction[..., 2, :] < 0, -half, half))


def _cylinder(geom: Geom, direction: Array) -> Array:
    return _capsule(geom, direction) + vec.scale(
        vec.unit(direction * (1 - vec.Z), 0), geom.size[..., 0, :]
    )


def _ellipsoid(geom: Geom, direction: Array) -> Array:
    return geom.size * vec.unit(geom.size * direction)


def _mesh(geom: Geom, direction: Array) -> Array:
    return geom.hulls.support(direction)


_LOCAL = {CAPSULE: _capsule, ELLIPSOID: _ellipsoid, CYLINDER: _cylinder, BOX: _box, MESH: _mesh}
