"""The colour of each pixel of a surface, as OpenGL lights it and filters its texture."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply, dot
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import take_rows
from mjxctrl.rendering.raycast import (
    plane_grids,
    shading,
    texture_mapping,
    textures,
    triangles,
)
from mjxctrl.rendering.raycast.meshes import Meshes, Posed
from mjxctrl.rendering.raycast.mipmaps import Mipmaps
from mjxctrl.rendering.raycast.shadows import Shadow
from mjxctrl.rendering.raycast.shapes import Shape
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.raycast.textures import take
from mjxctrl.rendering.raycast.view import View
from mjxctrl.rendering.raycast.viewpoints import Light

Corner = tuple[Array | float, Vector, Vector]
"""A weight, a point, and the normal there."""


class Mirror(NamedTuple):
    """The plane that a view is reflected in."""

    reflectance: Array
    plane: jax.Array  # (4,), whose product with (point, 1) is the height above it.


class Shader:
    """Points are in the view's frame, one for each pixel of a tile. `is_seen` is for each sample.

    Args:
      view: What is drawn.
      m: The snapshot.
      lights: In the view's frame.
      shadows: One for each light that casts them, or none at all.
      mirror: Given if this is the view in a mirror.
    """

    def __init__(
        self,
        view: View,
        m: Snapshot,
        lights: list[Light],
        shadows: list[Shadow],
        mirror: Mirror | None = None,
    ):
        self._view, self._lights, self._shadows, self.mirror = view, lights, shadows, mirror
        self._mipmaps = cast(Mipmaps, view.shapes.atlas)
        self._grids = plane_grids.grids(view, m.compiled)
        self._vertices = listed = plane_grids.Vertices(view, m.compiled, self._grids)
        corner = 1.0, listed.points, Vector(listed.shapes.turn[2])
        passes = self._passes(listed.shapes, [corner], True) if listed.shapes.number.size else []
        self._vertex_colours = [materialize(textures.pack(x)) for x in passes]

    def solid(
        self, shape: Shape, point: Vector, normal: Vector, is_seen: Array, is_opaque: bool
    ) -> Vector:
        passes = self._passes_of_solid(shape, point, normal, is_opaque)
        rgb = self._shadowed(passes, shape.number, point, is_seen)
        return shading.times(rgb, textures.unpack(self._texel(shape, point, normal)))

    def face(
        self, meshes: Meshes, posed: Posed, face: Array, point: Vector, is_seen: Array
    ) -> Vector:
        vertices = [take(x, face) for x in meshes.faces]
        points, normals = ([Vector(take(x, i) for x in v) for i in vertices] for v in posed)
        owners = self._view.shapes.triangulated[meshes.owners].astype(np.int32)
        weights, shape = _weights(points, point), self._materials(take(owners, face))
        passes = self._passes(shape, list(zip(weights, points, normals, strict=True)), True)
        rgb = self._shadowed(passes, shape.number, point, is_seen)
        u, v = (dot(weights, (take(x, face) for x in meshes.uv[:, i])) for i in (0, 1))
        density, moves = take(meshes.density, face), self._moves(point, normals[0])
        slopes = tuple((jnp.sqrt(dot(x, x)) * density, 0.0) for x in moves)
        texel = self._mipmaps.look_up(shape.page, u, v, slopes, repeats=True)
        return shading.times(rgb, textures.unpack(texel))

    def sky(self, page: int, ray: Vector) -> Array:
        """Packed."""

        def on_cube(ray: Vector) -> tuple[Array, Array, Array]:
            return textures.on_sky(apply(self._view.eye.mat, ray))[:3]

        moves = Vector([self._view.pixel, 0.0, 0.0]), Vector([0.0, self._view.pixel, 0.0])
        return self._filtered(on_cube, page, ray, moves, repeats=False)

    def _passes(self, shape: Shape, corners: Sequence[Corner], is_opaque: bool) -> list[Vector]:
        """Those of `shading.in_passes`, blended between corners that are lit, as in OpenGL."""
        if self.mirror:  # It dims the colour, and not the highlights.
            shape = shape._replace(rgba=shape.rgba * self.mirror.reflectance)
        lights = self._lights
        if not (is_opaque and self._shadows):
            lights = [x._replace(casts_shadow=False) for x in lights]
        shares = (
            [x * weight for x in materialize(shading.in_passes(shape, point, normal, lights))]
            for weight, point, normal in corners
        )
        return [functools.reduce(operator.add, x) for x in zip(*shares, strict=True)]

    def _passes_of_solid(
        self, shape: Shape, point: Vector, normal: Vector, is_opaque: bool
    ) -> list[Vector]:
        """A plane is lit at the corners of its grid, and a curved shape at the point itself."""
        grid = take_rows(self._grids, shape.number)[0]

        def at_point() -> list[Vector]:
            return self._passes(shape, [(1.0, point, normal)], is_opaque)

        def on_grid() -> list[Vector]:
            corners = plane_grids.corners(shape, grid, point)
            placed = [(x, plane_grids.vertex(shape, grid, *at), normal) for x, *at in corners]
            return self._passes(shape, placed, is_opaque)

        def from_list() -> list[Vector]:
            corners = plane_grids.corners(shape, grid, point)
            found = [(x, self._vertices.index(shape.number, *at)) for x, *at in corners]

            def blended(colours: Array) -> Vector:
                a, b, c = (textures.unpack(take(colours, i)) * x for x, i in found)
                return a + b + c

            return list(map(blended, self._vertex_colours))

        if not is_opaque:
            return at_point()
        ways = [at_point, on_grid, *([from_list] if self._vertex_colours else [])]
        is_listed = take_rows(self._vertices.is_listed, shape.number)[0]
        return jax.lax.switch(jnp.int32(grid[1, 0] > 0) + is_listed, ways)

    def _shadowed(self, passes: list[Vector], own: Array, point: Vector, is_seen: Array) -> Vector:
        (rgb, *others), is_touched = passes, materialize(functools.reduce(jnp.logical_or, is_seen))
        for colour, shadow in zip(others, self._shadows, strict=False):
            rgb += colour * ~shadow(own, is_touched, point)
        return rgb

    def _materials(self, numbers: Array) -> Shape:
        """With a last axis of pixels in the fields that colour a shape."""
        table, names = self._view.table, ("emission", "specular", "shininess", "page")
        own = {name: take(getattr(table, name), numbers) for name in names}
        rgba = jnp.stack([take(x, numbers) for x in table.rgba.T])
        return table._replace(number=jnp.int32(-1), rgba=rgba, **own)

    def _moves(self, point: Vector, normal: Vector) -> tuple[Vector, ...]:
        """How a point moves along its surface, from one pixel to the next across and down."""
        width, slant = -point.components[2] * self._view.pixel, dot(normal, point)
        slant = jnp.minimum(slant, -1e-4 * width)
        axes = Vector([1.0, 0.0, 0.0]), Vector([0.0, 1.0, 0.0])
        return tuple(materialize((x - point * (dot(normal, x) / slant)) * width) for x in axes)

    def _texel(self, shape: Shape, point: Vector, normal: Vector) -> Array:
        def look_up(kind: int | None) -> Array:
            def coordinates(point: Vector) -> tuple[Array, Array, Array]:
                local, scale = Vector(shape.eye) + apply(shape.turn, point), shape.texture_scale
                if kind is None:
                    return textures.on_cube(shading.times(local, Vector(scale)))[:3]
                return jnp.int32(0), *texture_mapping.coordinates(kind, shape.half, scale, local)

            moves = self._moves(point, normal)
            return self._filtered(coordinates, shape.page, point, moves, repeats=kind is not None)

        def plain() -> Array:
            return jnp.full(self._view.layout[1], textures.WHITE, jnp.uint32)

        shapes = self._view.shapes
        cube = functools.partial(look_up, None) if shapes.has_cubes else plain
        flats = [functools.partial(look_up, kind) for kind in shapes.wrapped]
        return jax.lax.switch(shape.mapping, [plain, cube, *flats])

    def _filtered(
        self,
        coordinates: Callable[[Vector], tuple[Array, Array, Array]],
        page: Array | int,
        point: Vector,
        moves: tuple[Vector, ...],
        repeats: bool,
    ) -> Array:
        """`coordinates` gives a face and (u, v), whose derivatives choose the mipmaps."""

        def spread(v: Vector) -> list[jax.Array]:
            return [jnp.broadcast_to(jnp.float32(x), self._view.layout[1:]) for x in v]

        (face, u, v), derivative = jax.linearize(lambda x: coordinates(Vector(x)), spread(point))
        slopes = materialize(tuple(derivative(spread(x))[1:] for x in moves))
        return self._mipmaps.look_up(materialize(page + face), u, v, slopes, repeats)


def _weights(corners: list[Vector], point: Vector) -> list[Array]:
    """Of a triangle's corners, for the ray through a point that may lie a little outside it."""
    x, y, z = point
    weights = triangles.barycentric(corners, x / z, y / z)
    shares = [jnp.maximum(jnp.nan_to_num(x / sum(weights), posinf=0), 1e-6) for x in weights]
    return materialize([x / sum(shares) for x in shares])
