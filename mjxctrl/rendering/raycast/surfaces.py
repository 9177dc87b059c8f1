"""Where rays first meet the front of each kind of shape, and its normal there, in its own frame."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import scipy

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.collision.hulls import mesh_vertices
from mjxctrl.physics.engine.collision.terrain import Terrain
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX, CAPSULE, CYLINDER, ELLIPSOID, PLANE
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.rendering.raycast.peaks import Peaks
from mjxctrl.rendering.raycast.snapshot import Snapshot

Hit = tuple[Array, ...]
"""The travel, in lengths of the direction, and a normal of any length. A miss is outside (0, ∞)."""

Surface = Callable[[Array, Array, Array, Array], Hit]
"""From the size (3, 1), the id of a mesh, the start (3, 1 or L) and the directions (3, L)."""


def primitive(kind: int) -> Surface:
    def meet(size: Array, mesh: Array, start: Array, direction: Array) -> Hit:
        if kind == PLANE:
            travel = rays.distance(kind, size, start, direction)
            return travel, *_along(2, jnp.ones_like(travel))
        travel = materialize(rays.span(kind, size, start, direction)[0])
        point = Vector.split(start) + Vector.split(direction) * travel
        return travel, *_normal(kind, *Vector.split(size), *point)

    return meet


def _normal(kind: int, a: Array, b: Array, c: Array, x: Array, y: Array, z: Array) -> list[Array]:
    if kind == CAPSULE:
        return [x, y, z - jnp.clip(z, -b, b)]
    if kind == CYLINDER:
        on_cap = (z * a) ** 2 > (x * x + y * y) * b**2
        return [jnp.where(on_cap, 0, x), jnp.where(on_cap, 0, y), jnp.where(on_cap, z, 0)]
    if kind == BOX:
        gaps = jnp.abs(x) - a, jnp.abs(y) - b, jnp.abs(z) - c
        widest = functools.reduce(jnp.maximum, gaps)
        sides = zip(gaps, (x, y, z), strict=True)
        return [jnp.where(gap >= widest - 1e-6, jnp.sign(part), 0) for gap, part in sides]
    return [x / a**2, y / b**2, z / c**2] if kind == ELLIPSOID else [x, y, z]


def _along(axis: int, length: Array) -> list[Array]:
    return [length * (i == axis) for i in range(3)]


def hulls(model: mujoco.MjModel, meshes: np.ndarray) -> Surface:
    """The convex hulls of these meshes, as the planes that bound them."""
    faces = [np.zeros((0, 4))] * model.nmesh
    for mesh in meshes:
        # Joggling lets a flat mesh have a hull.
        hull = scipy.spatial.ConvexHull(mesh_vertices(model, mesh), qhull_options="QJ")
        faces[mesh] = np.unique(hull.equations.round(6), axis=0)
    planes, edges = (
        np.array(np.vstack(faces), np.float32),
        np.array(np.cumsum([0, *map(len, faces)]), np.int32),
    )

    def meet(size: Array, mesh: Array, start: Array, direction: Array) -> Hit:
        def clip(face: Array, span: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            (enter, leave, front), plane = span, jnp.asarray(planes)[face][:, None]
            rate = vec.dot(plane[:3], direction)
            travel = -(vec.dot(plane[:3], start) + plane[3]) / jnp.where(rate == 0, vec.TINY, rate)
            enters = (rate < 0) & (travel > enter)
            leave = jnp.where(rate >= 0, jnp.minimum(leave, travel), leave)
            return jnp.where(enters, travel, enter), leave, jnp.where(enters, face, front)

        far = jnp.full_like(direction[0], jnp.inf)
        first, last = jnp.asarray(edges)[mesh], jnp.asarray(edges)[mesh + 1]
        enter, leave, front = jax.lax.fori_loop(
            first, last, clip, (-far, far, jnp.zeros_like(far, jnp.int32))
        )
        x, y, z = jnp.asarray(planes)[front, :3].T
        return jnp.where(enter <= leave, enter, jnp.inf), x, y, z

    return meet


def heightfield(m: Snapshot, geom: int) -> Surface:
    terrain = Terrain(m.compiled, jnp.asarray(m.hfield_data)[:, None], geom)
    peaks = Peaks(m, geom)

    def meet(size: Array, mesh: Array, start: Array, direction: Array) -> Hit:
        length = vec.norm(direction)
        start, direction = jnp.broadcast_arrays(start[None], vec.scale(direction, 1 / length)[None])
        clear = materialize(peaks.clear_travel(start[0], direction[0]))
        start = materialize(start + direction * clear)
        travel = terrain.ray(start, direction, jnp.full_like(direction[:, 0], jnp.inf))
        point = start + vec.scale(direction, jnp.where(travel < jnp.inf, travel, 0))
        x, y, z = terrain.normal(point)[0]
        return (clear + travel[0]) / length, x, y, z

    return meet
