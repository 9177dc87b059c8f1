"""Colours an image as OpenGL multisamples one: depth is tested at each sample, and each shape is
shaded once in each pixel that it touches."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply, dot
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import if_any, put_rows, take_rows
from mjxctrl.rendering.raycast import (
    shading,
    sky,
    textures,
    triangles,
)
from mjxctrl.rendering.raycast.meshes import Meshes, Posed
from mjxctrl.rendering.raycast.shader import Shader
from mjxctrl.rendering.raycast.shapes import Shape
from mjxctrl.rendering.raycast.view import View

_LEAST_SLANT = 0.1  # Of a facet to a ray, as a cosine. MuJoCo's round shapes have 28 around.


class Frame(NamedTuple):
    """Each is (tiles, samples, pixels), or (samples, pixels) for one tile."""

    colour: jax.Array  # Packed.
    depth: jax.Array


class Painter:
    """Its methods are the passes over one view. Each takes a frame, and gives a new one.

    Args:
      view: What to draw.
      samples: As for `View.rays`.
      shader: Colours it.
    """

    def __init__(self, view: View, samples: np.ndarray, shader: Shader):
        self._view, self._samples, self._shader = view, samples, shader

    def blank(self) -> Frame:
        size = self._view.layout[0], len(self._samples), self._view.layout[1]
        return Frame(jnp.zeros(size, jnp.uint32), jnp.full(size, self._view.far, jnp.float32))

    def solids(
        self, frame: Frame, chosen: Array, is_opaque: bool, reflection: jax.Array | None = None
    ) -> Frame:
        """A `reflection` is added to the top of the shape that is the mirror."""

        def draw(shape: Shape, is_chosen: Array, tile: Array, old: Frame) -> Frame:
            ray = self._view.rays(tile, self._samples)
            direction = materialize(apply(shape.turn, ray))
            hit = self._view.meet(shape, shape.eye[:, None], direction)
            depth, *normal = (x.reshape(old.depth.shape) for x in hit)
            is_seen = materialize(is_chosen & self._is_visible(ray, depth, old))

            def shaded() -> jax.Array:
                point = self._centroid(ray, depth, is_seen)
                mean = Vector(_total(is_seen, x) for x in shading.unit(Vector(normal)))
                facing = materialize(shading.unit(apply(shape.turn.T, materialize(mean))))
                facing = materialize(_extrapolated(shape, point, facing, self._view.rays(tile)))
                rgb = self._shader.solid(shape, point, facing, is_seen, is_opaque)
                if not is_opaque:
                    clear = (1 - shape.rgba[3]) ** 2  # MuJoCo draws what is translucent twice.
                    rgb = materialize(rgb * (1 - clear)) + textures.unpack(old.colour) * clear
                colour = materialize(textures.pack(rgb))
                if reflection is not None:
                    is_mirror = (shape.number == self._view.shapes.mirror) & (normal[2] > 0)
                    seen = jnp.where(is_mirror, take_rows(reflection, tile)[0], 0)
                    colour = textures.add(colour, seen)
                return jnp.where(is_seen, colour, old.colour)

            depth = jnp.where(is_seen, depth, old.depth)
            return Frame(if_any(is_seen, shaded, old.colour), depth if is_opaque else old.depth)

        def on_tile(shape: Shape, is_chosen: Array, tile: Array, frame: Frame) -> Frame:
            return _update(functools.partial(draw, shape, is_chosen), tile, frame)

        return self._view.draw_each(chosen, on_tile, frame)

    def meshes(
        self, frame: Frame, meshes: Meshes, posed: Posed, nearest: triangles.Nearest
    ) -> Frame:
        """`posed` is in the view's frame, and `nearest` in tiles. A pixel shows one face."""

        def draw(tile: Array, old: Frame) -> Frame:
            ray = self._view.rays(tile, self._samples)
            faces, depth = (take_rows(x, tile)[0] for x in nearest)
            is_seen = materialize(self._is_visible(ray, depth, old))

            def shaded() -> jax.Array:
                face = materialize(functools.reduce(jnp.maximum, jnp.where(is_seen, faces, 0)))
                point = self._centroid(ray, depth, is_seen & (faces == face))
                rgb = self._shader.face(meshes, posed, face, point, is_seen)
                colour = materialize(textures.pack(rgb))
                return jnp.where(is_seen, colour, old.colour)

            return Frame(if_any(is_seen, shaded, old.colour), jnp.where(is_seen, depth, old.depth))

        return self._on_every_tile(draw, frame)

    def sky(self, frame: Frame, page: int) -> Frame:
        def draw(tile: Array, old: Frame) -> Frame:
            ray = self._view.rays(tile)
            is_open = materialize(materialize(sky.depth(self._view, ray)) < old.depth)
            is_open |= old.depth >= self._view.far

            def shaded() -> jax.Array:
                return jnp.where(is_open, self._shader.sky(page, ray), old.colour)

            return old._replace(colour=if_any(is_open, shaded, old.colour))

        return self._on_every_tile(draw, frame)

    def haze(self, frame: Frame, model: mujoco.MjModel, plane: int) -> Frame:
        *rgb, _ = model.vis.rgba.haze.tolist()
        shape = self._view.shape(jnp.int32(plane))

        def draw(tile: Array, old: Frame) -> Frame:
            cone = sky.haze(self._view, model, shape, self._view.rays(tile, self._samples))
            depth, opacity = (x.reshape(old.depth.shape) for x in cone)
            opacity = materialize(jnp.where(depth < old.depth, opacity, 0))

            def shaded() -> jax.Array:
                return textures.pack(
                    textures.unpack(old.colour) * (1 - opacity) + Vector(rgb) * opacity
                )

            return old._replace(colour=if_any(opacity > 0, shaded, old.colour))

        return self._on_every_tile(draw, frame)

    def _on_every_tile(self, draw: Callable[[Array, Frame], Frame], frame: Frame) -> Frame:
        return jax.lax.fori_loop(0, self._view.layout[0], functools.partial(_update, draw), frame)

    def _is_visible(self, ray: Vector, depth: Array, old: Frame) -> Array:
        is_visible = (depth > self._view.near) & (depth < old.depth)
        if self._shader.mirror is None:
            return is_visible
        *normal, offset = self._shader.mirror.plane
        return is_visible & (dot(normal, ray).reshape(depth.shape) * depth + offset > 0)

    def _centroid(self, ray: Vector, depth: Array, is_seen: Array) -> Vector:
        """The point behind the middle of the samples that are seen. On a plane it is exact."""
        x, y = (_total(is_seen, x.reshape(depth.shape)) for x in ray.components[:2])
        count, nearness = _total(is_seen, 1.0), _total(is_seen, 1 / depth)
        reach = materialize(jnp.where(count > 0, 1 / nearness, 1))
        return materialize(Vector([x * reach, y * reach, -jnp.maximum(count, 1) * reach]))


def _extrapolated(shape: Shape, point: Vector, normal: Vector, ray: Vector) -> Vector:
    """The normal, continued linearly along the tangent plane to where it meets the `ray`.

    OpenGL colours a facet at the centre of the pixel, even if that lies outside the facet. So one
    edge of a thin shape is brighter than any point of the shape, and the other edge is darker.
    """
    move = ray * (dot(normal, point) / jnp.minimum(dot(normal, ray), -_LEAST_SLANT)) - point
    turn = shading.times(apply(shape.turn, move), Vector(shape.curvature))
    return normal + apply(shape.turn.T, turn)


def _update(draw: Callable[[Array, Frame], Frame], tile: Array, frame: Frame) -> Frame:
    new = draw(tile, jax.tree.map(lambda x: take_rows(x, tile)[0], frame))
    return jax.tree.map(lambda x, row: put_rows(x, tile, row[None]), frame, new)


def _total(is_seen: Array, values: Array | float) -> Array:
    """Over a pixel's samples that are seen. A reduction would be a call to a library."""
    return functools.reduce(jnp.add, jnp.where(is_seen, values, np.float32(0)))
