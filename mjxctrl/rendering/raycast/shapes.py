"""The geoms, sites, tendons and skins that can be seen, and where each is from the camera."""

import itertools
from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import numpy.typing as npt

from mjxctrl.physics.engine.math.arrays import numpy_for
from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.model.shapes import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    HFIELD,
    MESH,
    PLANE,
    SPHERE,
)
from mjxctrl.rendering.raycast import surfaces
from mjxctrl.rendering.raycast.extras import Extras
from mjxctrl.rendering.raycast.mipmaps import Mipmaps
from mjxctrl.rendering.raycast.snapshot import UNCOLOURED, Snapshot
from mjxctrl.rendering.raycast.textures import Atlas
from mjxctrl.rendering.raycast.viewpoints import Camera

OPAQUE = 0.995
"""The least alpha that MuJoCo takes as 1."""

_OBJ, _TEXTURE = mujoco.mjtObj, mujoco.mjtTexture
_SHOWN_GROUPS = 3  # MuJoCo's default.
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32)
_ROUND = SPHERE, CAPSULE, CYLINDER, ELLIPSOID
_PLAIN, _CUBE, _FIRST_FLAT = range(3)


class Shape(NamedTuple):
    """One shape, or with a first axis all of them."""

    number: jax.Array
    surface: jax.Array  # Among `Shapes.surfaces`.
    mesh: jax.Array
    size: jax.Array
    half: jax.Array  # Of the box around it.
    curvature: jax.Array  # Roughly, along each of its axes.
    eye: jax.Array  # The camera's position in the shape's frame.
    turn: jax.Array  # From the camera's axes to the shape's.
    rgba: jax.Array
    emission: jax.Array
    specular: jax.Array
    shininess: jax.Array
    mapping: jax.Array  # No texture, a cube, or a flat one on each of `Shapes.wrapped`.
    page: jax.Array
    texture_scale: jax.Array


class Shapes:
    """What is fixed by the model. Planes come last, so that what hides them is drawn first.

    If it `is_faithful`, it has tendons and skins, its opaque meshes are left to be drawn as
    triangles, and its textures keep their sizes.

    Attributes:
      objects: Each shape's id and `mjtObj`.
      is_solid: Whether each is drawn by rays. `triangulated` lists the others.
      casters: The solids that cast shadows.
      sky: The first page of the sky's texture, if there is one.
      wrapped: The kinds of shape that have flat textures.
      mirror: The first opaque plane or box that reflects. MuJoCo draws no other's reflection.
      endless: The first plane without edges.
    """

    def __init__(
        self, model: mujoco.MjModel, image_side: int, hidden: Collection[int], is_faithful: bool
    ):
        self._model, self._extras = model, Extras(model, _SHOWN_GROUPS * is_faithful)
        m = Snapshot(model, self._extras.fixed_fields())
        groups, kinds = self._own(m, "group"), self._own(m, "type")
        is_hidden = np.isin(groups, list(hidden)) & (np.arange(len(groups)) < model.ngeom)
        shown = np.flatnonzero((groups < _SHOWN_GROUPS) & ~is_hidden)
        self._rows = shown[np.argsort(np.isin(kinds[shown], [PLANE, HFIELD]), kind="stable")]
        self.kind = np.minimum(kinds[self._rows], MESH)  # An SDF is drawn from its mesh.
        self._mesh, self._material = (self._shown(m, x) for x in ("dataid", "matid"))
        own = [(i, _OBJ.mjOBJ_GEOM) for i in range(model.ngeom)]
        own += [(i, _OBJ.mjOBJ_SITE) for i in range(model.nsite)] + self._extras.objects
        self.objects = np.array([(i, int(x)) for i, x in own], np.int32).reshape(-1, 2)[self._rows]
        is_opaque, is_geom = self.colours(m)[:, 3] >= OPAQUE, self._rows < model.ngeom
        is_mesh = (self.kind == MESH) & is_geom & is_opaque & is_faithful
        self.is_solid = ~is_mesh & (self.objects[:, 1] != int(_OBJ.mjOBJ_SKIN))
        self.triangulated = np.flatnonzero(~self.is_solid)
        self.kind[self.triangulated] = SPHERE  # Which no ray is cast at, and which needs no hull.
        casts = np.append(model.geom_castshadow, np.ones(len(groups), bool))[self._rows]
        self.casters = np.flatnonzero(casts & self.is_solid & ~np.isin(self.kind, [PLANE, HFIELD]))
        reflects = (self._of_material(m, "reflectance", 0) > 0) & is_opaque
        self.mirror = self._first(reflects & np.isin(self.kind, [PLANE, BOX]))
        self.endless = self._first((self.kind == PLANE) & ~self._shown(m, "size")[:, :2].any(1))

        roles = model.mat_texid[:, int(mujoco.mjtTextureRole.mjTEXROLE_RGB)]
        self._texture = np.concatenate([roles, [-1]])[self._material]
        skies = np.flatnonzero(model.tex_type == int(_TEXTURE.mjTEXTURE_SKYBOX))[:1].tolist()
        used = sorted({*self._texture.tolist(), *skies} - {-1})
        self.atlas = (Mipmaps if is_faithful else Atlas)(model, used, image_side)
        self.sky = self.atlas.first_page[skies[0]] if skies else None
        self._is_flat = np.append(model.tex_type == int(_TEXTURE.mjTEXTURE_2D), False)[
            self._texture
        ]
        self.wrapped = np.unique(self.kind[self._is_flat & self.is_solid]).tolist()
        self.has_cubes = bool(((self._texture >= 0) & ~self._is_flat).any())
        self._kinds = np.setdiff1d(self.kind, [HFIELD]).tolist()
        self._terrains = self._rows[self.kind == HFIELD].tolist()
        meshes = np.unique(self._mesh[self.kind == MESH])
        self._hulls = surfaces.hulls(model, meshes) if meshes.size else None

    def snapshot(self, fields: Fields) -> Snapshot:
        return Snapshot(self._model, fields | self._extras.fields(Snapshot(self._model, fields)))

    def segmentation(self, numbers: jax.Array) -> jax.Array:
        """The object of each of these shapes. Shape -1 is the sky."""
        return jnp.asarray(np.vstack([self.objects, np.array([-1, -1], np.int32)]))[numbers]

    def reflectance(self, m: Snapshot) -> Array:
        """Of the mirror."""
        return self._of_material(m, "reflectance", 0)[self.mirror]

    def surfaces(self, m: Snapshot) -> list[surfaces.Surface]:
        solids = [
            self._hulls if self._hulls and x == MESH else surfaces.primitive(x) for x in self._kinds
        ]
        return solids + [surfaces.heightfield(m, geom) for geom in self._terrains]

    def colours(self, m: Snapshot) -> Array:
        """In NumPy, unless the episode has written one."""
        own, of_material = self._shown(m, "rgba"), self._of_material(m, "rgba", UNCOLOURED)
        xp = numpy_for(own, of_material)
        return xp.where((own == UNCOLOURED).all(1, keepdims=True), of_material, own)

    def seen_from(self, m: Snapshot, eye: Camera) -> Shape:
        pos, mat, size = (self._shown(m, name) for name in ("xpos", "xmat", "size"))
        surfaces = np.searchsorted(self._kinds, self.kind)
        surfaces[self.kind == HFIELD] = len(self._kinds) + np.arange(len(self._terrains))
        is_flat, flat = self._is_flat, _FIRST_FLAT + np.searchsorted(self.wrapped, self.kind)
        mapping = np.where(is_flat, flat, np.where(self._texture < 0, _PLAIN, _CUBE))
        repeats = jnp.pad(self._of_material(m, "texrepeat", [1, 1]), ((0, 0), (0, 1)))
        half = self._half_extents(size)
        in_metres = self._of_material(m, "texuniform", 0)[:, None].astype(bool) | (half <= 0)
        whole = (np.arange(len(size)), surfaces, self._mesh, mapping)
        index, surface, mesh, wrapping = (jnp.int32(x) for x in whole)
        return Shape(
            index, surface, mesh, jnp.asarray(size), half,
            curvature=jnp.where(np.isin(self.kind, _ROUND)[:, None], 1 / half, 0),
            eye=jnp.einsum("nji,nj->ni", mat, eye.pos - pos),
            turn=jnp.einsum("nji,jk->nik", mat, eye.mat),
            rgba=jnp.asarray(self.colours(m)),
            emission=jnp.asarray(self._of_material(m, "emission", 0)),
            specular=jnp.asarray(self._of_material(m, "specular", 0.5)),
            shininess=jnp.asarray(self._of_material(m, "shininess", 0.5)),
            mapping=wrapping,
            page=jnp.int32([self.atlas.first_page.get(x, 0) for x in self._texture.tolist()]),
            texture_scale=jnp.where(is_flat[:, None], repeats, 1) / jnp.where(in_metres, 1, half),
        )  # fmt: skip

    def corners(self, shapes: Shape, far: float) -> jax.Array:
        """(shapes, 8, 3): of a box around each, in the camera's frame."""
        half = shapes.half
        is_endless = (self.kind == PLANE)[:, None] & (half <= 0) & np.array([True, True, False])
        half = jnp.where(is_endless, 2 * far + jnp.abs(shapes.eye), half)
        return (half[:, None] * _CORNERS - shapes.eye[:, None]) @ shapes.turn

    def _half_extents(self, size: Array) -> jax.Array:
        model, fixed = self._model, np.zeros((len(self.kind), 3), np.float32)
        for i in np.flatnonzero(self.kind == MESH):
            fixed[i] = np.abs(surfaces.mesh_vertices(model, int(self._mesh[i]))).max(0)
        for i in np.flatnonzero(self.kind == HFIELD):
            x, y, *heights = model.hfield_size[self._mesh[i]]
            fixed[i] = x, y, max(heights)
        radius, half = size[:, 0], size[:, 1]
        by_kind = {
            PLANE: size * np.array([1, 1, 0], np.float32),
            SPHERE: radius[:, None],
            CAPSULE: jnp.stack([radius, radius, half + radius], 1),
            CYLINDER: jnp.stack([radius, radius, half], 1),
            MESH: fixed,
            HFIELD: fixed,
        }
        return jnp.select([self.kind[:, None] == x for x in by_kind], list(by_kind.values()), size)

    def _shown(self, m: Snapshot, field: str) -> Array:
        return self._own(m, field)[self._rows]

    def _first(self, is_wanted: Array) -> int | None:
        """In the model's order."""
        return min(np.flatnonzero(is_wanted).tolist(), key=self._rows.__getitem__, default=None)

    def _own(self, m: Snapshot, field: str) -> Array:
        parts = [getattr(m, f"{kind}_{field}") for kind in ("geom", "site")]
        parts += [getattr(m, f"extra_{field}")] if self._extras.objects else []
        return numpy_for(*parts).concatenate(parts)

    def _of_material(self, m: Snapshot, field: str, default: npt.ArrayLike) -> Array:
        values = getattr(m, f"mat_{field}")
        return numpy_for(values).concatenate([values, np.array([default], np.float32)])[
            self._material
        ]
