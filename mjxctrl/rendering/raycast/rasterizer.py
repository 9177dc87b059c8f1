"""Draws one environment's shapes, each on the tiles of the image that it may cover."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import Vector, dot
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import as_one_kernel, join, materialize
from mjxctrl.physics.transforms.loops import if_any, put_rows, take_rows
from mjxctrl.physics.transforms.tuning import tuning
from mjxctrl.rendering.images import Request
from mjxctrl.rendering.raycast import shading, textures, viewpoints
from mjxctrl.rendering.raycast.shapes import Shape, Shapes
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.raycast.surfaces import Hit


class Framebuffer(NamedTuple):
    """Each is (tiles, pixels), or None if it is not wanted."""

    colour: jax.Array | None  # Packed.
    depth: jax.Array  # Of what is opaque, along the camera's axis.
    shape: jax.Array | None  # The nearest, even if it is translucent; -1 for none.
    shape_depth: jax.Array | None


class Rasterizer:
    """Its frame has `rays` by `rays` pixels for each of the image's."""

    def __init__(self, shapes: Shapes, m: Snapshot, request: Request, rays: int):
        height, width = rays * request.height, rays * request.width
        self._shapes, self._surfaces, self._size = shapes, shapes.surfaces(m), (height, width)
        self._tile = min(tuning().image_tile, height), min(tuning().image_tile, width)
        self._grid = -(-height // self._tile[0]), -(-width // self._tile[1])
        self._near, self._far = (
            x * m.compiled.stat.extent for x in (m.compiled.vis.map.znear, m.compiled.vis.map.zfar)
        )
        self._eye = viewpoints.camera(m, request.camera)
        self._pixel = 2 * self._eye.slope / height  # Its width at a depth of 1.
        self._blur = rays * self._pixel  # Textures are filtered for the image, as in OpenGL.
        self._lights, self._table = viewpoints.lights(m, self._eye), shapes.seen_from(m, self._eye)
        self._alpha = shapes.colours(m)[:, 3]
        self._covered = self._tiles_covered()

    def render(self, colour: bool, segments: bool, shadows: bool) -> Framebuffer:
        """The frame, as images."""

        def render() -> Framebuffer:
            size = np.prod(self._grid), np.prod(self._tile)
            far = jnp.full(size, self._far, jnp.float32)
            shape = (jnp.full(size, -1, jnp.int32), far) if segments else (None, None)
            frame = Framebuffer(jnp.zeros(size, jnp.uint32) if colour else None, far, *shape)
            frame = self._draw_all(frame, self._alpha >= 1, shadows, is_opaque=True)
            if colour and self._shapes.sky is not None:
                frame = jax.lax.fori_loop(0, size[0], self._draw_sky, frame)
            is_translucent = (self._alpha > 0) & (self._alpha < 1)
            return self._draw_all(frame, is_translucent, shadows, is_opaque=False)

        def untile(tiles: Array) -> Array:
            rows = tiles.reshape(*self._grid, *self._tile).swapaxes(1, 2)
            height, width = self._size
            return rows.reshape(np.multiply(self._grid, self._tile))[:height, :width]

        return jax.tree.map(untile, as_one_kernel(render))

    def _draw_all(
        self, frame: Framebuffer, chosen: Array, shadows: bool, is_opaque: bool
    ) -> Framebuffer:
        candidates = np.arange(len(chosen))[chosen if isinstance(chosen, np.ndarray) else ...]

        def draw(i: Array, frame: Framebuffer) -> Framebuffer:
            index = jnp.int32(candidates)[i]
            shape, is_chosen = self._shape(index), jnp.asarray(chosen)[index]
            on_tile = functools.partial(self._draw, shape, is_chosen, shadows, is_opaque)
            if self._grid == (1, 1):
                return on_tile(jnp.int32(0), frame)
            top, left, rows, columns = self._covered[index]

            def on_covered(n: Array, frame: Framebuffer) -> Framebuffer:
                row, column = top + jax.lax.div(n, columns), left + jax.lax.rem(n, columns)
                return on_tile(row * self._grid[1] + column, frame)

            return jax.lax.fori_loop(jnp.int32(0), rows * columns * is_chosen, on_covered, frame)

        return jax.lax.fori_loop(0, len(candidates), draw, frame) if candidates.size else frame

    def _draw(
        self,
        shape: Shape,
        is_chosen: Array,
        shadows: bool,
        is_opaque: bool,
        tile: Array,
        frame: Framebuffer,
    ) -> Framebuffer:
        old, ray = jax.tree.map(lambda x: take_rows(x, tile)[0], frame), self._rays(tile)
        direction = materialize(_turned(shape.turn, ray))
        depth, *normal = self._meet(shape, shape.eye[:, None], direction)
        is_seen = materialize(is_chosen & (depth > self._near) & (depth < old.depth))
        new = old._replace(depth=jnp.where(is_seen, depth, old.depth)) if is_opaque else old
        if old.shape is not None:
            is_first = is_seen & (depth < old.shape_depth)
            new = new._replace(
                shape=jnp.where(is_first, shape.number, old.shape),
                shape_depth=jnp.where(is_first, depth, old.shape_depth),
            )

        def shaded() -> Array:
            reach = jnp.where(is_seen, depth, 1)
            facing = materialize(shading.unit(_turned(shape.turn.T, Vector(normal))))
            blocked = functools.partial(self._is_blocked, shape) if shadows else None
            rgb = shading.lit(shape, ray * reach, facing, self._lights, blocked)
            footprint = self._blur * reach / jnp.maximum(jnp.abs(dot(facing, ray)), 1e-3)
            local = Vector(shape.eye) + direction * reach
            texel = shading.texel(self._shapes, shape, local, footprint)
            rgb = shading.times(rgb, textures.unpack(texel))
            if not is_opaque:
                clear = (1 - shape.rgba[3]) ** 2  # MuJoCo draws what is translucent twice.
                rgb = rgb * (1 - clear) + textures.unpack(old.colour) * clear
            return jnp.where(is_seen, textures.pack(rgb), old.colour)

        if old.colour is not None:
            new = new._replace(colour=if_any(is_seen, shaded, old.colour))
        return jax.tree.map(lambda x, row: put_rows(x, tile, row[None]), frame, new)

    def _draw_sky(self, tile: Array, frame: Framebuffer) -> Framebuffer:
        assert frame.colour is not None
        old = take_rows(frame.colour, tile)[0]
        is_open = take_rows(frame.depth, tile)[0] >= self._far

        def shaded() -> jax.Array:
            direction = _turned(self._eye.mat, self._rays(tile))
            sky = shading.sky(self._shapes.atlas, self._shapes.sky or 0, direction, self._blur)
            return jnp.where(is_open, sky, old)

        colour = if_any(is_open, shaded, old)
        return frame._replace(colour=put_rows(frame.colour, tile, colour[None]))

    def _is_blocked(
        self, own: Shape, point: Vector, direction: Vector, distance: Array | float
    ) -> Array:
        casters, nothing = self._shapes.casters, jnp.zeros_like(point.components[0])

        def test(i: Array, is_blocked: Array) -> Array:
            shape = self._shape(jnp.int32(casters)[i])
            start = join([*(Vector(shape.eye) + _turned(shape.turn, point))])
            heading = Vector(x + nothing for x in _turned(shape.turn, direction))
            travel, *_ = self._meet(shape, start, heading)
            casts = (shape.number != own.number) & (shape.rgba[3] > 0)
            return is_blocked | (casts & (travel > 0) & (travel < distance))

        return (
            jax.lax.fori_loop(0, len(casters), test, nothing > 0) if casters.size else nothing > 0
        )

    def _shape(self, index: Array) -> Shape:
        return materialize(jax.tree.map(lambda x: take_rows(x, index)[0], self._table))

    def _meet(self, shape: Shape, start: Array, direction: Vector) -> Hit:
        given = shape.size[:, None], shape.mesh, start, join(direction.components)
        return jax.lax.switch(shape.surface, self._surfaces, *given)

    def _rays(self, tile: Array) -> Vector:
        """Through the middle of each of a tile's pixels, to a depth of 1."""
        (height, width), (rows, columns) = self._size, np.array(np.indices(self._tile), np.float32)
        across = jnp.int32(self._grid[1])
        top, left = jax.lax.div(jnp.int32(tile), across), jax.lax.rem(jnp.int32(tile), across)
        x = jnp.float32(left * self._tile[1]) + (columns.ravel() + (1 - width) / 2)
        y = (height - 1) / 2 - rows.ravel() - jnp.float32(top * self._tile[0])
        return Vector([*materialize((x * self._pixel, y * self._pixel)), -1.0])

    def _tiles_covered(self) -> jax.Array:
        """For each shape, the first row and column of tiles, and how many of each."""
        corners, grid = self._shapes.corners(self._table, self._far), np.array(self._grid)
        depth = -corners[..., 2:]
        pixels = corners[..., 1::-1] * np.array([-1, 1], np.float32) / (depth * self._pixel)
        tiles = jnp.floor(
            (pixels + np.array(self._size, np.float32) / 2) / np.array(self._tile, np.float32)
        )
        is_ahead = depth > self._near  # A box that reaches behind the camera can be anywhere.
        first = jnp.where(is_ahead.all(1), jnp.clip(tiles.min(1), 0, grid), 0)
        end = jnp.where(is_ahead.all(1), jnp.clip(tiles.max(1) + 1, 0, grid), grid)
        return jnp.int32(jnp.concatenate([first, (end - first) * is_ahead.any(1)], 1))


def _turned(matrix: Array, v: Vector) -> Vector:
    return Vector(dot(row, v) for row in matrix)
