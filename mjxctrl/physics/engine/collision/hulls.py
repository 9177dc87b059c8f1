"""The convex hulls of meshes, as tables that each pair looks its own up in."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import cube_map
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import least, look_up, pick
from mjxctrl.physics.engine.math.lists import Lists
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import take_rows
from mjxctrl.physics.transforms.tuning import tuning

_PADDING = 16  # Vertices. So many of a shared hull are compared at once.

Cost = Callable[[Array], Array]


@dataclasses.dataclass(frozen=True)
class Hulls:
    model: mujoco.MjModel
    meshes: np.ndarray  # Their ids. Mesh -1 is a point.
    which: Array  # (pairs, L): each pair's place in `meshes`.

    def furthest(self, direction: Array) -> Array:
        """The place in `_vertices` of the vertex that lies furthest in this direction."""

        def cost(vertex: Array) -> Array:
            return -vec.dot(vertex, direction)

        if self._is_shared:
            return self._least_of_all(cost)
        if direction.ndim > 3 and tuning().queries_in_turn:  # None then waits for the longest.
            return jax.lax.map(self.furthest, direction)
        cell = materialize(self.which * cube_map.CELLS + cube_map.cell_of(direction))
        return self._by_cell.least(cell, lambda i: cost(look_up(self._vertices, i)))

    def nearest(self, point: Array) -> Array:
        """The place, among its own mesh's `corners`, of the vertex that is nearest to the point."""

        def cost(vertex: Array) -> Array:
            return vec.dot(vertex - point, vertex - point)

        start = pick(self._starts[:-1, None], self.which)
        if self._is_shared:
            return self._least_of_all(cost) - start
        which = self.which + jnp.zeros(point[..., 0, :].shape, jnp.int32)
        return self._by_mesh.least(which, lambda i: cost(look_up(self._vertices, i))) - start

    @property
    def _is_shared(self) -> bool:
        """Whether all lanes read one mesh. A CPU then compares all of its vertices faster."""
        return self.which.size == 1 and tuning().shared_hulls

    def _least_of_all(self, cost: Cost) -> Array:
        first, end = (jnp.asarray(self._starts)[self.which[0, 0] + i] for i in (0, 1))

        def compare(i: Array, best: list[Array]) -> list[Array]:
            start = first + i * _PADDING
            keys = map(cost, take_rows(self._vertices, start, _PADDING))
            return least([best[0], *keys], [best[1], *(start + k for k in range(_PADDING))])

        blank = jnp.zeros_like(cost(self._vertices[0]))
        start = [blank + jnp.inf, blank.astype(jnp.int32) + first]
        return jax.lax.fori_loop(jnp.int32(0), (end - first) // _PADDING, compare, start)[1]

    def support(self, direction: Array) -> Array:
        return look_up(self._vertices, materialize(self.furthest(direction)))

    def patch(self, direction: Array) -> Array:
        """(pairs, 4, 3, L): the furthest vertex, and three more of its best-aligned face.

        The others are spread round the face. A triangle's fourth is NaN.
        """
        normals, patches, by_vertex = self._patches

        def cost(patch: Array) -> Array:
            return -vec.dot(look_up(normals, look_up(patches[:, 0], patch)), direction)

        best = by_vertex.least(materialize(self.furthest(direction)), cost)
        vertices = look_up(patches[:, 1:], materialize(best))
        return vec.choose(vertices < 0, jnp.nan, look_up(self._vertices, vertices))

    @functools.cached_property
    def _patches(self) -> tuple[np.ndarray, np.ndarray, Lists]:
        """The faces' normals, each patch's face and four vertices, and each vertex's patches."""
        normals: list[np.ndarray] = []
        rows = []
        for start, mesh, corners in zip(self._starts, self.meshes, self.corners, strict=False):
            own = self.model.mesh_polynormal[self.model.mesh_polyadr[mesh] :]
            for normal, face in zip(own, mesh_polygons(self.model, mesh), strict=False):
                ids, n = (start + np.searchsorted(corners, face)).tolist(), len(face)
                for i in range(n):
                    spread = [ids[(i + k * max(n, 4) // 4) % n] for k in range(min(n, 4))]
                    rows.append([len(normals), *spread, -1][:5])
                normals.append(normal)
        table = np.array(rows, np.int32)
        table = table[np.argsort(table[:, 1], kind="stable")]
        ends = np.searchsorted(table[:, 1], np.arange(1, len(self._vertices)))
        by_vertex = Lists(np.split(np.arange(len(table)), ends))
        return np.array(normals)[..., None], table[..., None], by_vertex

    @functools.cached_property
    def corners(self) -> list[np.ndarray]:
        """For each mesh, which of its vertices are on its hull."""
        return [
            np.unique(np.concatenate(mesh_polygons(self.model, x))) if x >= 0 else np.zeros(0, int)
            for x in self.meshes
        ]

    @functools.cached_property
    def _hulls(self) -> list[np.ndarray]:
        return [
            mesh_vertices(self.model, x)[ids] if x >= 0 else np.zeros((1, 3))
            for x, ids in zip(self.meshes, self.corners, strict=True)
        ]

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        """Where each hull begins in `_vertices`, and where the last ends."""
        return np.cumsum([0, *(len(x) + -len(x) % _PADDING for x in self._hulls)], dtype=np.int32)

    @functools.cached_property
    def _vertices(self) -> np.ndarray:
        """(V, 3, 1): those of each hull in turn, padded with repeats."""
        hulls = zip(self._hulls, np.diff(self._starts), strict=True)
        return np.concatenate([np.resize(x, (n, 3)) for x, n in hulls])[..., None].astype(float)

    @functools.cached_property
    def _by_mesh(self) -> Lists:
        hulls = zip(self._hulls, self._starts, strict=False)
        return Lists([start + np.arange(len(x)) for x, start in hulls])

    @functools.cached_property
    def _by_cell(self) -> Lists:
        hulls = zip(self._hulls, self._starts, strict=False)
        return Lists([start + cell for x, start in hulls for cell in cube_map.candidates(x)])


def mesh_vertices(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]


def mesh_polygons(model: mujoco.MjModel, mesh: int) -> list[np.ndarray]:
    """The faces of the mesh's hull, as indices of its vertices."""
    faces = model.mesh_polyadr[mesh] + np.arange(model.mesh_polynum[mesh])
    return [
        model.mesh_polyvert[model.mesh_polyvertadr[i] :][: model.mesh_polyvertnum[i]] for i in faces
    ]
