"""The shapes as one camera sees them, and the tiles of its image that each may cover."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import join, materialize
from mjxctrl.physics.transforms.loops import take_rows
from mjxctrl.physics.transforms.tuning import tuning
from mjxctrl.rendering.raycast.shapes import Shape, Shapes
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.raycast.surfaces import Hit
from mjxctrl.rendering.raycast.viewpoints import Camera

Frame = TypeVar("Frame")

CENTRE = np.array([[0.5, 0.5]], np.float32)
"""Samples, each as how far down and across it lies in its pixel."""


class View:
    """Points and directions are in the camera's frame.

    Attributes:
      pixel: A pixel's width at a depth of 1.
      layout: The number of tiles, and of pixels in each.
      table: All the shapes.
    """

    def __init__(self, shapes: Shapes, m: Snapshot, eye: Camera, height: int, width: int):
        self.shapes, self.eye, self.size = shapes, eye, (height, width)
        self._tile = min(tuning().image_tile, height), min(tuning().image_tile, width)
        self._grid = -(-height // self._tile[0]), -(-width // self._tile[1])
        self.layout = int(np.prod(self._grid)), int(np.prod(self._tile))
        self.near, self.far = (
            x * m.compiled.stat.extent for x in (m.compiled.vis.map.znear, m.compiled.vis.map.zfar)
        )
        self.pixel = 2 * eye.slope / height
        self._surfaces, self.table = shapes.surfaces(m), shapes.seen_from(m, eye)
        self._covered = self._tiles_covered()

    def draw_each(
        self, chosen: Array, draw: Callable[[Shape, Array, Array, Frame], Frame], frame: Frame
    ) -> Frame:
        """`draw(shape, is_chosen, tile, frame)`, for the `chosen` shapes and the tiles of each."""
        is_candidate = self.shapes.is_solid & (chosen if isinstance(chosen, np.ndarray) else True)
        candidates = np.flatnonzero(is_candidate)

        def draw_shape(i: Array, frame: Frame) -> Frame:
            index = jnp.int32(candidates)[i]
            shape, is_chosen = self.shape(index), jnp.asarray(chosen)[index]
            if self._grid == (1, 1):
                return draw(shape, is_chosen, jnp.int32(0), frame)
            top, left, rows, columns = self._covered[index]

            def on_covered(n: Array, frame: Frame) -> Frame:
                row, column = top + jax.lax.div(n, columns), left + jax.lax.rem(n, columns)
                return draw(shape, is_chosen, row * self._grid[1] + column, frame)

            return jax.lax.fori_loop(jnp.int32(0), rows * columns * is_chosen, on_covered, frame)

        if not candidates.size:
            return frame
        return jax.lax.fori_loop(0, len(candidates), draw_shape, frame)

    def shape(self, index: Array) -> Shape:
        return materialize(jax.tree.map(lambda x: take_rows(x, index)[0], self.table))

    def meet(self, shape: Shape, start: Array, direction: Vector) -> Hit:
        """In the shape's frame."""
        given = shape.size[:, None], shape.mesh, start, join(direction.components)
        return jax.lax.switch(shape.surface, self._surfaces, *given)

    def travel(self, shape: Shape, point: Vector, direction: Vector) -> Array:
        """From these points to the shape. A miss is outside (0, ∞)."""
        start = join([*(Vector(shape.eye) + apply(shape.turn, point))])
        nothing = jnp.zeros_like(point.components[0])
        heading = Vector(x + nothing for x in apply(shape.turn, direction))
        return self.meet(shape, start, heading)[0]

    def rays(self, tile: Array, samples: np.ndarray = CENTRE) -> Vector:
        """Through a tile's pixels, to a depth of 1: all of the first sample's, and so on."""
        height, width = self.size
        places = np.indices(self._tile).reshape(2, 1, -1) + samples.T[..., None]
        rows, columns = np.array(places.reshape(2, -1), np.float32)
        across = jnp.int32(self._grid[1])
        top, left = jax.lax.div(jnp.int32(tile), across), jax.lax.rem(jnp.int32(tile), across)
        x = jnp.float32(left * self._tile[1]) + (columns - width / 2)
        y = height / 2 - rows - jnp.float32(top * self._tile[0])
        return Vector([*materialize((x * self.pixel, y * self.pixel)), -1.0])

    def untile(self, tiles: Array) -> Array:
        """From (tiles, pixels, ...) to (height, width, ...)."""
        rest, (height, width) = tiles.shape[2:], self.size
        rows = tiles.reshape(*self._grid, *self._tile, *rest).swapaxes(1, 2)
        return rows.reshape(*np.multiply(self._grid, self._tile), *rest)[:height, :width]

    def to_tiles(self, image: jax.Array) -> jax.Array:
        """From (height, samples, width) to (tiles, samples, pixels)."""
        rows, columns = np.multiply(self._grid, self._tile) - self.size
        padded = jnp.pad(image, ((0, rows), (0, 0), (0, columns)), "edge")
        blocks = padded.reshape(self._grid[0], self._tile[0], -1, self._grid[1], self._tile[1])
        return blocks.transpose(0, 3, 2, 1, 4).reshape(self.layout[0], -1, self.layout[1])

    def _tiles_covered(self) -> jax.Array:
        """For each shape, the first row and column of tiles, and how many of each."""
        corners, grid = self.shapes.corners(self.table, self.far), np.array(self._grid)
        depth = -corners[..., 2:]
        pixels = corners[..., 1::-1] * np.array([-1, 1], np.float32) / (depth * self.pixel)
        tiles = jnp.floor(
            (pixels + np.array(self.size, np.float32) / 2) / np.array(self._tile, np.float32)
        )
        is_ahead = depth > self.near  # A box that reaches behind the camera can be anywhere.
        first = jnp.where(is_ahead.all(1), jnp.clip(tiles.min(1), 0, grid), 0)
        end = jnp.where(is_ahead.all(1), jnp.clip(tiles.max(1) + 1, 0, grid), grid)
        return jnp.int32(jnp.concatenate([first, (end - first) * is_ahead.any(1)], 1))
