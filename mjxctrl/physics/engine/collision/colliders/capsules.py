"""Planes, spheres and capsules. A sphere is a capsule of no length, so they share colliders."""

import jax.numpy as jnp

from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import numpy_for
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import SPHERE
from mjxctrl.physics.transforms.fusion import materialize

_PARALLEL = 1e-8  # The squared sine of the angle below which C takes two axes to be parallel.


def half_length(geom: Geom) -> Array:
    is_sphere = geom.kind == SPHERE
    return numpy_for(is_sphere, geom.size).where(is_sphere, 0, geom.size[:, 1])


def plane_capsule(plane: Geom, capsule: Geom, margin: Array) -> list[Point]:
    normal, radius, half = plane.axis, capsule.size[:, 0], half_length(capsule)
    along = vec.scale(capsule.axis, half > 0)  # C aligns the friction pyramid with a capsule.
    points = []
    for side in (1, -1):
        centre = capsule.pos + vec.scale(capsule.axis, side * half)
        dist = vec.dot(centre - plane.pos, normal) - radius
        pos = centre - vec.scale(normal, radius + dist / 2)
        points.append(Point(dist, pos, normal, along).only_if((side > 0) | (half > 0)))
    return points


def capsule_capsule(a: Geom, b: Geom, margin: Array) -> list[Point]:
    """One point, or one from each end of `a` where the two are parallel."""
    half_a, half_b, gap = half_length(a), half_length(b), b.pos - a.pos
    sideways = vec.cross(a.axis, b.axis)
    parallel = (vec.dot(sideways, sideways) <= _PARALLEL) & (half_a > 0) & (half_b > 0)
    start = jnp.where(parallel, half_a, nearest_on_line(a.axis, b.axis, gap))
    points = []
    for guess, exists in ((start, True), (-half_a, parallel)):
        on_a, on_b = materialize(clamp_to_segments(guess, a.axis, half_a, b.axis, half_b, gap))
        centre = vec.scale(a.axis, on_a)
        between = gap + vec.scale(b.axis, on_b) - centre
        normal = materialize(vec.unit(between, vec.unit(sideways)))
        dist = vec.norm(between) - a.size[:, 0] - b.size[:, 0]
        pos = a.pos + centre + vec.scale(normal, a.size[:, 0] + dist / 2)
        points.append(Point(dist, pos, normal).only_if(exists))
    return points


def nearest_on_line(axis: Array, other: Array, gap: Array) -> Array:
    """How far along `axis` its line comes nearest to a line through `gap` along `other`."""
    sideways = vec.cross(axis, other)
    sine_squared = jnp.maximum(vec.dot(sideways, sideways), vec.TINY)
    return vec.dot(sideways, vec.cross(gap, other)) / sine_squared


def clamp_to_segments(
    guess: Array, axis_a: Array, half_a: Array, axis_b: Array, half_b: Array, gap: Array
) -> tuple[Array, Array]:
    """The nearest points of two segments, along each axis, from a `guess` on the first's line."""
    cosine = vec.dot(axis_a, axis_b)
    on_a = jnp.clip(guess, -half_a, half_a)
    free = on_a * cosine - vec.dot(gap, axis_b)
    on_b = jnp.clip(free, -half_b, half_b)
    moved = jnp.clip(on_b * cosine + vec.dot(gap, axis_a), -half_a, half_a)
    return jnp.where(jnp.abs(free) < half_b, on_a, moved), on_b
