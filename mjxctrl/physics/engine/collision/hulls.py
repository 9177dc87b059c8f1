"""The convex hulls of meshes, as tables that each pair looks its own up in."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import least, look_up, pick
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import take_rows
from mjxctrl.physics.transforms.tuning import tuning

_PADDING = 16  # Vertices. It is a multiple of how many a CPU compares at once.


@dataclasses.dataclass(frozen=True)
class Hulls:
    model: mujoco.MjModel
    meshes: np.ndarray  # Their ids. Mesh -1 is a point.
    which: Array  # (pairs, L): each pair's place in `meshes`.

    def furthest(self, direction: Array) -> Array:
        """The place in `_vertices` of the vertex that lies furthest in this direction."""
        return self.which * self._vertices.shape[1] + self._best(
            lambda x, d: -vec.dot(x, d), direction
        )

    def nearest(self, point: Array) -> Array:
        """The place, among its own mesh's `corners`, of the vertex that is nearest to the point."""
        return self._best(lambda x, p: vec.dot(x - p, x - p), point)

    def _best(self, cost: Callable[[Array, Array], Array], query: Array) -> Array:
        vertices = materialize(pick(self._vertices, self.which))
        if tuning().hull_vertices > _PADDING:
            return jnp.argmin(cost(vertices, query[..., None, :, :]), axis=-2).astype(jnp.int32)
        width = min(self._vertices.shape[1], tuning().hull_vertices)

        def compare(i: Array, best: list[Array]) -> list[Array]:
            some = take_rows(vertices, i * width, width, axis=1)
            keys = [cost(some[:, k], query) for k in range(width)]
            return least([best[0], *keys], [best[1], *(i * width + k for k in range(width))])

        counts = np.array([[len(x)] for x in self.corners], np.int32)
        passes = (pick(counts, self.which).max() + width - 1) // width
        blank = jnp.zeros_like(cost(vertices[:, 0], query))
        start = [blank + jnp.inf, blank.astype(jnp.int32)]
        return jax.lax.fori_loop(jnp.int32(0), jnp.int32(passes), compare, start)[1]

    def support(self, direction: Array) -> Array:
        return look_up(self._vertices.reshape(-1, 3, 1), materialize(self.furthest(direction)))

    def patch(self, direction: Array) -> Array:
        """(pairs, 4, 3, L): the furthest vertex, and three more of its best-aligned face.

        The others are spread round the face. A triangle's fourth is NaN.
        """
        rows: list[np.ndarray] = []
        spans = np.zeros((*self._vertices.shape[:2], 2, 1), np.int32)
        for i, (mesh, corners) in enumerate(zip(self.meshes, self.corners, strict=True)):
            for j, patches in enumerate(_patches(self.model, mesh, corners)):
                spans[i, j, :, 0] = len(rows), len(rows) + len(patches) - 1
                rows += patches
        table, vertex = np.array(rows)[..., None], self.furthest(direction)
        first, last = vec.parts(pick(spans.reshape(-1, 2, 1), vertex))
        ranks = np.arange(np.diff(spans, axis=2).max() + 1, dtype=np.int32)[:, None, None]
        faces = jnp.minimum(first + ranks, last)
        facing = materialize(vec.dot(look_up(table[:, 0], faces), direction))
        return pick(table[:, 1:], least(-facing, faces)[1])

    @functools.cached_property
    def corners(self) -> list[np.ndarray]:
        """For each mesh, which of its vertices are on its hull."""
        return [
            np.unique(np.concatenate(mesh_polygons(self.model, x))) if x >= 0 else np.zeros(0, int)
            for x in self.meshes
        ]

    @functools.cached_property
    def _vertices(self) -> np.ndarray:
        """(meshes, V, 3, 1), padded with repeats."""
        most = max(map(len, self.corners))
        most += -most % min(most, _PADDING)
        hulls = (
            mesh_vertices(self.model, x)[ids]
            for x, ids in zip(self.meshes, self.corners, strict=True)
        )
        return np.stack([np.resize(hull, (most, 3)) for hull in hulls])[..., None].astype(float)


def mesh_vertices(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]


def mesh_polygons(model: mujoco.MjModel, mesh: int) -> list[np.ndarray]:
    """The faces of the mesh's hull, as indices of its vertices."""
    faces = model.mesh_polyadr[mesh] + np.arange(model.mesh_polynum[mesh])
    return [
        model.mesh_polyvert[model.mesh_polyvertadr[i] :][: model.mesh_polyvertnum[i]] for i in faces
    ]


def _patches(model: mujoco.MjModel, mesh: int, corners: np.ndarray) -> list[list[np.ndarray]]:
    """For each corner and each of its faces, (5, 3): the normal, that corner and three more."""
    vertices, normals = (
        mesh_vertices(model, mesh),
        model.mesh_polynormal[model.mesh_polyadr[mesh] :],
    )
    patches: dict[int, list[np.ndarray]] = {corner: [] for corner in corners}
    for normal, face in zip(normals, mesh_polygons(model, mesh), strict=False):
        steps = np.arange(3) if len(face) == 3 else np.arange(4) * len(face) // 4
        padding = np.full((4 - len(steps), 3), np.nan)
        for i, corner in enumerate(face):
            patches[corner].append(
                np.vstack([normal, vertices[face[(i + steps) % len(face)]], padding])
            )
    return list(patches.values())
