"""Rays against primitive shapes, in the shape's own frame."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import mujoco

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.fields import Array

_GEOM = mujoco.mjtGeom

Span = tuple[Array, Array]
"""How far along a line it enters and leaves a convex shape: (inf, -inf) if it never does."""


def distance(kind: int, size: Array, start: Array, direction: Array) -> Array:
    """How far the ray goes to the surface, from outside or inside; infinite if it misses."""
    if kind == int(_GEOM.mjGEOM_PLANE):
        return _to_plane(size, start, direction)
    enter, leave = span(kind, size, start, direction)
    return jnp.where(leave < 0, jnp.inf, jnp.where(enter < 0, leave, enter))


def span(kind: int, size: Array, start: Array, direction: Array) -> Span:
    return _SPANS[kind](size, start, direction)


def to_triangle(corners: Sequence[Array], direction: Array) -> Array:
    """For a ray from the origin. The triangle is a hair larger, so no ray slips between two."""
    shares = vec.barycentric(corners, direction)
    travel = sum(share * vec.dot(x, direction) for share, x in zip(shares, corners, strict=True))
    inside = functools.reduce(jnp.minimum, shares) > -1000 * jnp.finfo(direction.dtype).eps
    return jnp.where(inside & (travel >= 0), travel, jnp.inf)


def _to_plane(size: Array, start: Array, direction: Array) -> Array:
    """A plane has only a front, and ends where it is drawn."""
    travel = -start[..., 2, :] / direction[..., 2, :]
    within = (size <= 0) | (jnp.abs(start + vec.scale(direction, travel)) <= size)
    hits = (direction[..., 2, :] < 0) & (travel >= 0) & within[..., 0, :] & within[..., 1, :]
    return jnp.where(hits, travel, jnp.inf)


def _ball(radius: Array | float, start: Array, direction: Array) -> Span:
    """In any number of dimensions."""
    speed = jnp.maximum(vec.dot(direction, direction), vec.TINY**2)
    middle = jnp.where(speed > vec.TINY**2, -vec.dot(start, direction) / speed, 0)
    nearest = start + vec.scale(direction, middle)
    depth = radius**2 - vec.dot(nearest, nearest)
    half = jnp.where(depth < 0, -jnp.inf, jnp.sqrt(jnp.maximum(depth, 0) / speed))
    return middle - half, middle + half


def _slab(half: Array, start: Array, direction: Array, axis: int) -> Span:
    return _ball(half, start[..., axis : axis + 1, :], direction[..., axis : axis + 1, :])


def _overlap(*spans: Span) -> Span:
    enters, leaves = zip(*spans, strict=True)
    enter, leave = functools.reduce(jnp.maximum, enters), functools.reduce(jnp.minimum, leaves)
    return jnp.where(enter > leave, jnp.inf, enter), jnp.where(enter > leave, -jnp.inf, leave)


def _sphere(size: Array, start: Array, direction: Array) -> Span:
    return _ball(size[..., 0, :], start, direction)


def _ellipsoid(size: Array, start: Array, direction: Array) -> Span:
    return _ball(1.0, start / size, direction / size)


def _cylinder(size: Array, start: Array, direction: Array) -> Span:
    tube = _ball(size[..., 0, :], start[..., :2, :], direction[..., :2, :])
    return _overlap(tube, _slab(size[..., 1, :], start, direction, 2))


def _capsule(size: Array, start: Array, direction: Array) -> Span:
    tip = vec.scale(vec.Z, size[..., 1, :])
    caps = (_sphere(size, start + side * tip, direction) for side in (1, -1))
    enters, leaves = zip(_cylinder(size, start, direction), *caps, strict=True)
    return functools.reduce(jnp.minimum, enters), functools.reduce(jnp.maximum, leaves)


def _box(size: Array, start: Array, direction: Array) -> Span:
    return _overlap(*(_slab(half, start, direction, i) for i, half in enumerate(vec.parts(size))))


_SPANS = {
    int(_GEOM.mjGEOM_SPHERE): _sphere,
    int(_GEOM.mjGEOM_CAPSULE): _capsule,
    int(_GEOM.mjGEOM_ELLIPSOID): _ellipsoid,
    int(_GEOM.mjGEOM_CYLINDER): _cylinder,
    int(_GEOM.mjGEOM_BOX): _box,
}
