"""A model's textures with the mipmaps that OpenGL makes of them, and its trilinear filter."""

from collections.abc import Iterable

import jax.numpy as jnp
import mujoco
import numpy as np
from PIL import Image

from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import if_any
from mjxctrl.rendering.raycast import textures
from mjxctrl.rendering.raycast.textures import take

Slopes = tuple[tuple[Array, Array | float], ...]
"""The change of (u, v) from one pixel to the next, across and then down."""

_MOST_LEVELS = 16
_FINEST = 512  # Finer levels are left out, unless the image is large.
_SKY = int(mujoco.mjtTexture.mjTEXTURE_SKYBOX)
_SRGB = int(mujoco.mjtColorSpace.mjCOLORSPACE_SRGB)


class Mipmaps:
    """A flat texture is one page, and a cube or a sky six. Page 0 is white.

    Attributes:
      first_page: Of each texture.
    """

    def __init__(self, model: mujoco.MjModel, used: Iterable[int], image_side: int):
        pages, self.first_page = [[np.full((1, 1, 3), 255, np.uint8)]], {}
        for texture in used:
            self.first_page[texture] = len(pages)
            finest = max(4 * image_side, 0 if model.tex_type[texture] == _SKY else _FINEST)
            is_srgb = model.tex_colorspace[texture] == _SRGB
            pages += (_levels(x, finest, is_srgb) for x in textures.faces(model, texture))
        levels = [x for page in pages for x in page]
        self._texels = np.concatenate([x.reshape(-1, 3) @ 256 ** np.arange(3) for x in levels])
        self._texels = self._texels.astype(np.uint32)
        starts = iter(np.cumsum([0, *(x.size // 3 for x in levels)]))
        rows = ([next(starts) for _ in page] for page in pages)
        self._starts = np.array([np.pad(x, (0, _MOST_LEVELS - len(x)), "edge") for x in rows], "i4")
        self._heights, self._widths = np.array([page[0].shape[:2] for page in pages], np.int32).T

    def look_up(self, page: Array, u: Array, v: Array, slopes: Slopes, repeats: bool) -> Array:
        """The packed colour at (u, v). A page is a unit square."""
        width, height = (take(x, page) for x in (self._widths, self._heights))
        across, down = ((du * width) ** 2 + (dv * height) ** 2 for du, dv in slopes)
        level = jnp.clip(jnp.log2(jnp.maximum(across, down) + 1e-9) / 2, 0, _MOST_LEVELS - 2)
        level = materialize((level * 256).astype(jnp.int32))
        u, v = materialize([x - jnp.floor(x) if repeats else x for x in (u, v)])

        def neighbours(x: Array, count: Array) -> tuple[list[Array], Array]:
            place = materialize(jnp.floor((x * count - 0.5) * 256).astype(jnp.int32))
            low, high = place >> 8, (place >> 8) + 1
            ends = (count - 1, 0) if repeats else (0, count - 1)
            low, high = jnp.where(low < 0, ends[0], low), jnp.where(high >= count, ends[1], high)
            return [low, high], place & 255

        def bilinear(level: Array) -> Array:
            columns_in, rows_in = (jnp.maximum(x >> level, 1) for x in (width, height))
            start = take(self._starts.ravel(), page * _MOST_LEVELS + level)
            (columns, right), (rows, below) = neighbours(u, columns_in), neighbours(v, rows_in)
            places = materialize([start + i * columns_in + j for i in rows for j in columns])
            a, b, c, d = (take(self._texels, x) for x in places)
            return textures.mix(textures.mix(a, b, right), textures.mix(c, d, right), below)

        def blended() -> Array:
            return textures.mix(fine, materialize(bilinear((level >> 8) + 1)), level & 255)

        fine = materialize(bilinear(level >> 8))
        return if_any(level > 0, blended, fine)


def _levels(face: np.ndarray, finest: int, is_srgb: bool) -> list[np.ndarray]:
    """Each is sampled bilinearly from the one before, at half its size, rounded down."""
    if is_srgb:
        x = np.arange(256) / 255
        linear = np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
        face = np.round(255 * linear).astype(np.uint8)[face]
    levels = [np.asarray(Image.fromarray(face).convert("RGB"))]
    while max(levels[-1].shape[:2]) > 1:
        halved = _halved(_halved(levels[-1]).swapaxes(0, 1)).swapaxes(0, 1)
        levels.append(np.round(halved).astype(np.uint8))
    return [x for x in levels if max(x.shape[:2]) <= finest]


def _halved(rows: np.ndarray) -> np.ndarray:
    count = max(len(rows) // 2, 1)
    place = (np.arange(count) + 0.5) * len(rows) / count - 0.5
    share = (place % 1).astype(np.float32)[:, None, None]
    return (
        rows[np.floor(place).astype(int)] * (1 - share) + rows[np.ceil(place).astype(int)] * share
    )
