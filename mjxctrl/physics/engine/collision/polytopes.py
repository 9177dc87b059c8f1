"""The faces and edges of some geoms, as tables. A cylinder has two faces, and a capsule none.

Vertices are those of a geom of unit size. A face's go clockwise seen from outside, from the one
at which C starts, since that decides which four points of a patch it keeps.
"""

import abc
import functools
from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision.geometry import Geom
from mjxctrl.physics.engine.collision.hulls import mesh_polygons, mesh_vertices
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import least, look_up, pick, stack
from mjxctrl.physics.engine.math.lists import Lists
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX, CAPSULE, CYLINDER, MESH

_SIDES = 16  # Of the polygon that stands for a cylinder's end.
_BOX_FACES = (7, 3, 1, 5), (2, 6, 4, 0), (2, 3, 7, 6), (4, 5, 1, 0), (6, 7, 5, 4), (3, 2, 0, 1)


class _Shape(NamedTuple):
    vertices: np.ndarray
    normals: np.ndarray
    faces: list[np.ndarray]
    fans: list[list[tuple[int, int]]]  # For each vertex: each of its faces, with a neighbour.


class Polytope(abc.ABC):
    """One convex shape for each pair, whose vertices and faces have numbers."""

    def __init__(self, shapes: list[_Shape]):
        sizes = [(len(x.faces), len(x.vertices)) for x in shapes]
        starts = np.cumsum([(0, 0), *sizes[:-1]], 0, np.int32)
        placed = list(zip(shapes, starts, strict=True))
        self._starts = starts[:, 1]
        self._faces = Lists([face + at[1] for x, at in placed for face in x.faces])
        self._fans = Lists([np.reshape(fan, (-1, 2)) + at for x, at in placed for fan in x.fans])
        self.most_sides = max(len(face) for x in shapes for face in x.faces)

    @abc.abstractmethod
    def vertex_at(self, point: Array) -> Array:
        """The vertex at a point that was a support."""

    @abc.abstractmethod
    def position(self, vertex: Array) -> Array: ...

    @abc.abstractmethod
    def normal(self, face: Array) -> Array: ...

    def side_facing(self, normal: Array, otherwise: Array) -> Array:
        """The ends, (2, pairs, 3, L), of the line of a round side that is nearest to a face."""
        return otherwise

    def degree(self, vertex: Array) -> Array:
        return self._fans.length(vertex)

    def around(self, vertex: Array, rank: Array) -> list[Array]:
        """One of the faces at a vertex, and one of its neighbours."""
        return vec.parts(self._fans.entry(vertex, rank))

    def sides(self, face: Array) -> Array:
        return self._faces.length(face)

    def corner(self, face: Array, rank: Array | int) -> Array:
        return self._faces.entry(face, rank)


class Triangle(Polytope):
    """The top of a terrain's prism. Vertex 3 stands for those below it."""

    def __init__(self, corners: Array, normal: Array):
        fans = [[(0, (x + 1) % 3), (0, (x + 2) % 3)] for x in range(3)]
        super().__init__(
            [_Shape(np.zeros((4, 3)), np.zeros((1, 3)), [np.array([2, 1, 0])], [*fans, []])]
        )
        self._corners, self._normal = corners, normal

    def vertex_at(self, point: Array) -> Array:
        distances = [vec.norm(point - x) for x in self._corners]
        rounding = 1e-4 * vec.norm(self._corners[1] - self._corners[0])
        return least([*distances, rounding], np.arange(4, dtype=np.int32))[1]

    def position(self, vertex: Array) -> Array:
        first, second, third = self._corners
        return vec.choose(vertex == 0, first, vec.choose(vertex == 1, second, third))

    def normal(self, face: Array) -> Array:
        return self._normal + jnp.zeros_like(face)[..., None, :]


class OfGeoms(Polytope):
    """The shapes of all kinds are numbered in a row. Vertex 0 stands for a smooth geom."""

    def __init__(self, geom: Geom):
        self._geom = geom
        shapes = [_Shape(np.zeros((1, 3)), np.zeros((1, 3)), [np.zeros(1, int)], [[]])]
        shapes += [_box()] * (BOX in geom.kinds) + [_cylinder()] * (CYLINDER in geom.kinds)
        if MESH in geom.kinds:
            meshes = zip(geom.hulls.meshes, geom.hulls.corners, strict=True)
            shapes += [_mesh(geom.hulls.model, *x) if x[0] >= 0 else shapes[0] for x in meshes]
        super().__init__(shapes)
        self._vertices = np.concatenate([x.vertices for x in shapes])[..., None]
        self._normals = np.concatenate([x.normals for x in shapes])[..., None]

    def vertex_at(self, point: Array) -> Array:
        geom, starts = self._geom, iter(self._starts[1:])
        local = vec.unapply(geom.mat, point - geom.pos)
        x, y, z = (jnp.int32(part > 0) for part in vec.parts(local))
        vertex = jnp.zeros_like(x)
        if BOX in geom.kinds:
            vertex = jnp.where(geom.kind == BOX, next(starts) + x + 2 * y + 4 * z, vertex)
        if CYLINDER in geom.kinds:  # One vertex stands for a whole rim.
            vertex = jnp.where(geom.kind == CYLINDER, next(starts) + _SIDES * (1 - z), vertex)
        if MESH in geom.kinds:
            start = pick(np.array(list(starts))[:, None], geom.hulls.which)
            vertex = jnp.where(geom.kind == MESH, start + geom.hulls.nearest(local), vertex)
        return vertex

    def position(self, vertex: Array) -> Array:
        geom = self._geom
        return geom.pos + vec.apply(geom.mat, self._scale * look_up(self._vertices, vertex))

    def normal(self, face: Array) -> Array:
        return vec.apply(self._geom.mat, look_up(self._normals, face))

    def side_facing(self, normal: Array, otherwise: Array) -> Array:
        if not (geom := self._geom).kinds & {CAPSULE, CYLINDER}:
            return otherwise
        across = normal - vec.scale(geom.axis, (geom.kind == CYLINDER) * vec.dot(normal, geom.axis))
        middle = geom.pos - vec.scale(vec.unit(across), geom.size[:, 0])
        half = vec.scale(geom.axis, geom.size[:, 1])
        is_round = (geom.kind == CAPSULE) | (geom.kind == CYLINDER)
        return vec.choose(is_round, stack([middle - half, middle + half]), otherwise)

    @functools.cached_property
    def _scale(self) -> Array:
        geom = self._geom
        size = vec.choose(geom.kind == CYLINDER, geom.size[:, [0, 0, 1]], geom.size)
        return vec.choose(geom.kind == MESH, 1, size)


def _box() -> _Shape:
    """Bits 0, 1 and 2 of a vertex tell whether its x, y and z are positive."""
    bits = np.arange(8)[:, None] >> np.arange(3) & 1
    fans = [[(2 * i + 1 - bits[x, i], x ^ 1 << i) for i in range(3)] for x in range(8)]
    normals = np.kron(np.eye(3), [[1], [-1]])
    return _Shape(2.0 * bits - 1, normals, list(np.array(_BOX_FACES)), fans)


def _cylinder() -> _Shape:
    angle, rims = 2 * np.pi * np.arange(_SIDES) / _SIDES, np.arange(2 * _SIDES).reshape(2, -1)
    vertices = [(np.cos(x), -end * np.sin(x), end) for end in (1, -1) for x in angle]
    fans = [[(x // _SIDES, x)] for x in range(2 * _SIDES)]
    return _Shape(np.array(vertices), np.array([[0, 0, 1.0], [0, 0, -1]]), list(rims), fans)


def _mesh(model: mujoco.MjModel, mesh: int, corners: np.ndarray) -> _Shape:
    faces = [np.searchsorted(corners, x[::-1]) for x in mesh_polygons(model, mesh)]
    fans: list[list[tuple[int, int]]] = [[] for _ in corners]
    for face, own in enumerate(faces):
        for vertex, neighbour in zip(own, np.roll(own, -1), strict=True):
            fans[vertex].append((face, neighbour))
    normals = model.mesh_polynormal[model.mesh_polyadr[mesh] :][: len(faces)]
    return _Shape(mesh_vertices(model, mesh)[corners].astype(float), normals, faces, fans)
