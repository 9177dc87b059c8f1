"""Draws one environment's shapes, each on the tiles of the image that it may cover."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply, dot
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import as_one_kernel, materialize
from mjxctrl.physics.transforms.loops import if_any, put_rows, take_rows
from mjxctrl.rendering.raycast import shading, textures, viewpoints
from mjxctrl.rendering.raycast.shapes import Shape
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.raycast.view import View


class Framebuffer(NamedTuple):
    """Each is (tiles, pixels), or None if it is not wanted."""

    colour: jax.Array | None  # Packed.
    depth: jax.Array  # Of what is opaque, along the camera's axis.
    shape: jax.Array | None  # The nearest, even if it is translucent; -1 for none.
    shape_depth: jax.Array | None


class Rasterizer:
    """Its view has `rays` by `rays` pixels for each of the image's."""

    def __init__(self, view: View, m: Snapshot, rays: int):
        self._view, self._shapes = view, view.shapes
        self._blur = rays * view.pixel  # Textures are filtered for the image, as in OpenGL.
        self._lights, self._alpha = viewpoints.lights(m, view.eye), view.shapes.colours(m)[:, 3]

    def render(self, colour: bool, segments: bool, shadows: bool) -> Framebuffer:
        """The frame, as images."""

        def render() -> Framebuffer:
            size = self._view.layout
            far = jnp.full(size, self._view.far, jnp.float32)
            shape = (jnp.full(size, -1, jnp.int32), far) if segments else (None, None)
            frame = Framebuffer(jnp.zeros(size, jnp.uint32) if colour else None, far, *shape)
            frame = self._draw_all(frame, self._alpha >= 1, shadows, is_opaque=True)
            if colour and self._shapes.sky is not None:
                frame = jax.lax.fori_loop(0, size[0], self._draw_sky, frame)
            is_translucent = (self._alpha > 0) & (self._alpha < 1)
            return self._draw_all(frame, is_translucent, shadows, is_opaque=False)

        return jax.tree.map(self._view.untile, as_one_kernel(render))

    def _draw_all(
        self, frame: Framebuffer, chosen: Array, shadows: bool, is_opaque: bool
    ) -> Framebuffer:
        draw = functools.partial(self._draw, shadows, is_opaque)
        return self._view.draw_each(chosen, draw, frame)

    def _draw(
        self,
        shadows: bool,
        is_opaque: bool,
        shape: Shape,
        is_chosen: Array,
        tile: Array,
        frame: Framebuffer,
    ) -> Framebuffer:
        old, ray = jax.tree.map(lambda x: take_rows(x, tile)[0], frame), self._view.rays(tile)
        direction = materialize(apply(shape.turn, ray))
        depth, *normal = self._view.meet(shape, shape.eye[:, None], direction)
        is_seen = materialize(is_chosen & (depth > self._view.near) & (depth < old.depth))
        new = old._replace(depth=jnp.where(is_seen, depth, old.depth)) if is_opaque else old
        if old.shape is not None:
            is_first = is_seen & (depth < old.shape_depth)
            new = new._replace(
                shape=jnp.where(is_first, shape.number, old.shape),
                shape_depth=jnp.where(is_first, depth, old.shape_depth),
            )

        def shaded() -> Array:
            reach = jnp.where(is_seen, depth, 1)
            facing = materialize(shading.unit(apply(shape.turn.T, Vector(normal))))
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
        is_open = take_rows(frame.depth, tile)[0] >= self._view.far

        def shaded() -> jax.Array:
            direction = apply(self._view.eye.mat, self._view.rays(tile))
            sky = shading.sky(self._shapes, direction, self._blur)
            return jnp.where(is_open, sky, old)

        colour = if_any(is_open, shaded, old)
        return frame._replace(colour=put_rows(frame.colour, tile, colour[None]))

    def _is_blocked(
        self, own: Shape, point: Vector, direction: Vector, distance: Array | float
    ) -> Array:
        casters, nothing = self._shapes.casters, jnp.zeros_like(point.components[0])

        def test(i: Array, is_blocked: Array) -> Array:
            shape = self._view.shape(jnp.int32(casters)[i])
            travel = self._view.travel(shape, point, direction)
            casts = (shape.number != own.number) & (shape.rgba[3] > 0)
            return is_blocked | (casts & (travel > 0) & (travel < distance))

        return (
            jax.lax.fori_loop(0, len(casters), test, nothing > 0) if casters.size else nothing > 0
        )
