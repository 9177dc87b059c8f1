"""A model's meshes and skins as one list of triangles, simplified for the size of the image."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import scipy

from mjxctrl.physics.engine.math.sparse_vectors import Vector, cross, dot
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.rendering.images import Request
from mjxctrl.rendering.raycast import shading
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.renderer import view_from

_BONES_A_VERTEX, _FACES_A_VERTEX = 4, 6
_PIXELS_A_CELL = 0.65
_FEWEST_CELLS = 6  # Across a part, which may come nearer than it starts.


class _Part(NamedTuple):
    """A mesh or a skin as it is bound, with all but `weights` and `vertices` for each corner."""

    vertices: np.ndarray
    weights: np.ndarray  # (vertices, bones)
    faces: np.ndarray
    normals: np.ndarray
    uv: np.ndarray | None


class Posed(NamedTuple):
    """Of all vertices."""

    points: Vector
    normals: Vector


class Meshes:
    """A mesh has one bone, which is its geom. Those of a skin are bodies.

    Attributes:
      faces: (3, faces), the vertex at each corner.
      uv: (3, 2, faces).
      owners: Of each face: a place in `geoms`, followed by `skins`.
      density: Of each face, the texture's units a metre. Without coordinates it is so high that
        the texture's mean colour shows.
    """

    def __init__(self, model: mujoco.MjModel, geoms: list[int], skins: list[int], request: Request):
        parts = [_mesh(model, model.geom_dataid[x]) for x in geoms]
        parts += [_skin(model, x) for x in skins]
        pixels = _pixel_widths(model, geoms, skins, request)
        parts = [_simplified(*x, request.height) for x in zip(parts, pixels, strict=True)]
        bones = [model.skin_boneadr[x] + i for x in skins for i in range(model.skin_bonenum[x])]
        self._geoms, self._bones = np.array(geoms, int), np.array(bones, int)
        self._binds = np.array([_unbinding(model, x) for x in bones], np.float32).reshape(-1, 4, 4)

        def joined(arrays: list[np.ndarray], dtype: type) -> np.ndarray:
            return np.ascontiguousarray(np.moveaxis(np.concatenate(arrays), 0, -1), dtype)

        def firsts(counts: list[int]) -> list[int]:
            return np.cumsum([0, *counts[:-1]]).tolist()

        most = min(max(x.weights.shape[1] for x in parts), _BONES_A_VERTEX)
        chosen, weights = zip(*(_heaviest(x.weights, most) for x in parts), strict=True)
        numbered = zip(chosen, firsts([x.weights.shape[1] for x in parts]), strict=True)
        self._chosen = joined([x + first for x, first in numbered], np.int32)
        self._weights = joined(list(weights), np.float32)
        self._points = joined([x.vertices for x in parts], np.float32)
        self._normals = joined([x.normals for x in parts], np.float32)
        placed = zip(parts, firsts([len(x.vertices) for x in parts]), strict=True)
        self.faces = joined([x.faces + first for x, first in placed], np.int32)
        self.owners = np.repeat(np.arange(len(parts)), [len(x.faces) for x in parts])
        is_skin = self.owners >= len(geoms)
        self._around = _faces_around(self._points.T, self._normals.T, self.faces.T, is_skin)
        uv = [np.zeros((len(x.faces), 3, 2)) if x.uv is None else x.uv for x in parts]
        self.uv = joined(uv, np.float32)
        self.density = joined([np.full(len(x.faces), _density(x)) for x in parts], np.float32)

    def pose(self, m: Snapshot) -> Posed:
        """In the world's frame, by linear blend skinning."""

        def frames(xmat: np.ndarray, xpos: np.ndarray, ids: np.ndarray) -> jax.Array:
            return jnp.concatenate([xmat[ids], xpos[ids, :, None]], 2)

        of_skins = frames(m.xmat, m.xpos, m.skin_bonebodyid[self._bones]) @ self._binds
        bones = jnp.concatenate([frames(m.geom_xmat, m.geom_xpos, self._geoms), of_skins])
        table = bones.reshape(-1, 12)
        shares = zip(self._weights, self._chosen, strict=True)
        blend = sum(weight[:, None] * table[bone] for weight, bone in shares)
        entries = materialize(list(jnp.asarray(materialize(blend)).T))
        rows = [entries[4 * i : 4 * i + 4] for i in range(3)]
        points = materialize(Vector(dot(row[:3], self._points) + row[3] for row in rows))
        normals = Vector(dot(row[:3], self._normals) for row in rows)
        if self._bones.size:  # Where a skin bends, its normals turn further than its bones do.
            is_bent = self._around[0] < len(self.owners)
            pairs = zip(self._sums_of_areas(points), normals, strict=True)
            normals = Vector(jnp.where(is_bent, new, old) for new, old in pairs)
        return Posed(points, materialize(shading.unit(materialize(normals))))

    def _sums_of_areas(self, points: Vector) -> list[jax.Array]:
        table = materialize(jnp.stack(points.components, 1))
        a, b, c = (Vector(materialize(table[x]).T) for x in self.faces)
        areas = jnp.pad(jnp.stack(materialize([*cross(b - a, c - a)]), 1), ((0, 1), (0, 0)))
        areas = materialize(areas)
        return list(jnp.asarray(materialize(sum(areas[x] for x in self._around))).T)


def _rows(model: mujoco.MjModel, field: str, owner: int, counted_as: str = "") -> np.ndarray:
    start, count = (getattr(model, (counted_as or field) + x)[owner] for x in ("adr", "num"))
    return getattr(model, field)[start : start + count]


def _mesh(model: mujoco.MjModel, mesh: int) -> _Part:
    def at_corners(field: str) -> np.ndarray:
        corners = _rows(model, f"mesh_face{field}", mesh, "mesh_face")
        return _rows(model, f"mesh_{field}", mesh)[corners]

    vertices, faces = (_rows(model, f"mesh_{x}", mesh) for x in ("vert", "face"))
    flat, normals = _unit(_areas(vertices, faces))[:, None], at_corners("normal")
    uv = at_corners("texcoord") if model.mesh_texcoordadr[mesh] >= 0 else None
    if uv is None:  # MuJoCo then takes the face's normal, where a corner's is far from it.
        normals = np.where((normals * flat).sum(2, keepdims=True) < 0.8, flat, normals)
    return _Part(vertices, np.ones((len(vertices), 1)), faces, normals, uv)


def _skin(model: mujoco.MjModel, skin: int) -> _Part:
    vertices, faces = (_rows(model, f"skin_{x}", skin) for x in ("vert", "face"))
    normals, weights = np.zeros_like(vertices), np.zeros((len(vertices), model.skin_bonenum[skin]))
    np.add.at(normals, faces, _areas(vertices, faces)[:, None])
    for i in range(weights.shape[1]):
        bone = model.skin_boneadr[skin] + i, "skin_bonevert"
        moved = _rows(model, "skin_bonevertid", *bone)
        np.add.at(weights[:, i], moved, _rows(model, "skin_bonevertweight", *bone))
    first, normals = model.skin_texcoordadr[skin], _unit(normals)
    uv = model.skin_texcoord[first:][faces] if first >= 0 else None
    return _Part(vertices + model.skin_inflate[skin] * normals, weights, faces, normals[faces], uv)


def _unbinding(model: mujoco.MjModel, bone: int) -> np.ndarray:
    """(4, 4), from the skin as it is bound to the frame of the bone's body."""
    bind, turn = np.eye(4), np.zeros(9)
    mujoco.mju_quat2Mat(turn, model.skin_bonebindquat[bone].astype(float))
    bind[:3, :3], bind[:3, 3] = turn.reshape(3, 3), model.skin_bonebindpos[bone]
    return np.linalg.inv(bind)


def _pixel_widths(
    model: mujoco.MjModel, geoms: list[int], skins: list[int], request: Request
) -> list[float]:
    """In metres, at each part's distance from the camera in the model's reference pose."""
    data, view, eye = mujoco.MjData(model), view_from(model, request.camera), np.zeros(3)
    mujoco.mj_fwdKinematics(model, data)
    mujoco.mjv_cameraFrame(eye, *np.zeros((3, 3)), data, view)
    fovy = model.cam_fovy[request.camera] if request.camera >= 0 else model.vis.global_.fovy
    bodies = [_rows(model, "skin_bonebodyid", x, "skin_bone") for x in skins]
    places = [data.geom_xpos[[x]] for x in geoms] + [data.xpos[x] for x in bodies]
    distances = (np.linalg.norm(x - eye, axis=1).mean() for x in places)
    return [x * 2 * np.tan(np.radians(fovy) / 2) / request.height for x in distances]


def _simplified(part: _Part, pixel: float, image_height: int) -> _Part:
    """By vertex clustering, in cells a little narrower than a `pixel`.

    The normals come out one a vertex, so the corners of a cell that face apart get a vertex each.
    """
    extent = np.linalg.norm(np.ptp(part.vertices, axis=0))
    cell = min(max(_PIXELS_A_CELL * pixel, extent / image_height / 2), extent / _FEWEST_CELLS)
    cells = _numbered(np.floor(part.vertices / cell))
    a, b, c = cells[part.faces].T
    kept = (a != b) & (b != c) & (c != a)
    of_corners, normals = cells[part.faces[kept]].ravel(), part.normals[kept].reshape(-1, 3)
    vertex = _numbered(np.column_stack([of_corners, np.round(1.5 * normals)]))
    of_vertices = of_corners[np.unique(vertex, return_index=True)[1]]
    return _Part(
        _means(part.vertices, cells)[of_vertices],
        _means(part.weights, cells)[of_vertices],
        vertex.reshape(-1, 3),
        _unit(_means(normals, vertex)),
        None if part.uv is None else part.uv[kept],
    )


def _faces_around(
    points: np.ndarray, normals: np.ndarray, faces: np.ndarray, is_wanted: np.ndarray
) -> np.ndarray:
    """The largest faces that meet at each vertex's point and face its way, or `len(faces)`."""
    place, wanted = _numbered(points), np.flatnonzero(is_wanted)
    vertices_at = scipy.sparse.csr_array((np.ones(len(place)), (place, np.arange(len(place)))))
    corner, vertex = vertices_at[place[faces[wanted]].ravel()].nonzero()
    face = wanted[corner // 3]
    areas = _areas(points, faces)[face]
    agreement = (areas * normals[vertex]).sum(1)
    order = np.lexsort((-agreement, vertex))
    is_own = (faces[face] == vertex[:, None]).any(1)
    order = order[(is_own | (agreement > 0.3 * np.linalg.norm(areas, axis=1)))[order]]
    vertex, face = vertex[order], face[order]
    rank = np.arange(len(vertex)) - np.searchsorted(vertex, vertex)
    around, kept = (
        np.full((_FACES_A_VERTEX, len(points)), len(faces), np.int32),
        rank < _FACES_A_VERTEX,
    )
    around[rank[kept], vertex[kept]] = face[kept]
    return around


def _heaviest(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """So many bones for each vertex, and their shares."""
    padded = np.pad(weights, ((0, 0), (0, count)))
    bones = np.argsort(-padded, axis=1, kind="stable")[:, :count]
    shares = np.take_along_axis(padded, bones, 1)
    return bones % weights.shape[1], shares / shares.sum(1, keepdims=True)


def _density(part: _Part) -> float:
    if part.uv is None:
        return 1e9
    in_texture = np.abs(np.linalg.det(part.uv[:, 1:] - part.uv[:, :1])).sum()
    return float(
        np.sqrt(in_texture / np.linalg.norm(_areas(part.vertices, part.faces), axis=1).sum())
    )


def _areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's normal, times twice its area."""
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a)


def _numbered(rows: np.ndarray) -> np.ndarray:
    """Equal rows get the same number."""
    return np.unique(rows + 0.0, axis=0, return_inverse=True)[1].ravel()


def _means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.zeros((groups.max(initial=-1) + 1, rows.shape[1]))
    np.add.at(sums, groups, rows)
    return sums / np.bincount(groups)[:, None]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
