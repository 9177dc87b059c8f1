"""A model's textures, resampled to one size, with their mipmaps, in one array."""

import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from PIL import Image

from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

WHITE = 0xFFFFFF  # Packed.

_FLAT = int(mujoco.mjtTexture.mjTEXTURE_2D)
_WIDEST = 1024


class Atlas:
    """A flat texture is one page, and a cube or a sky six. Each page has all its mipmaps.

    Attributes:
      first_page: Of each texture.
    """

    def __init__(self, model: mujoco.MjModel, textures: Iterable[int], image_side: int):
        self._levels = min(math.ceil(math.log2(2 * image_side)), int(math.log2(_WIDEST)))
        self._side, self.first_page = 2**self._levels, {}
        pages: list[np.ndarray] = []
        for texture in textures:
            self.first_page[texture] = len(pages)
            pages += map(self._mipmaps, faces(model, texture))
        self._texels = np.concatenate(pages) if pages else np.zeros(1, np.uint32)

    def look_up(self, page: Array, u: Array, v: Array, footprint: Array, repeats: bool) -> Array:
        """The packed colour at (u, v), averaged over a `footprint`. A page is a unit square."""
        level = jnp.log2(footprint * self._side) + 0.5
        side = materialize(self._side >> jnp.clip(level, 0, self._levels).astype(jnp.int32))
        # A third of (4 ** levels - 1) is 0101... in binary, and counts all smaller mipmaps' texels.
        start = page * ((4 * self._side**2 - 1) // 3) + (0x55555555 & (side * side - 1))

        def neighbours(x: Array) -> tuple[list[Array], Array]:
            x = x - jnp.floor(x) if repeats else x
            place = materialize(((x * side - 0.5) * 256).astype(jnp.int32))
            both = (place >> 8, (place >> 8) + 1)
            return [
                i & (side - 1) if repeats else jnp.clip(i, 0, side - 1) for i in both
            ], place & 255

        (columns, across), (rows, down) = neighbours(u), neighbours(v)
        places = materialize([start + row * side + column for row in rows for column in columns])
        a, b, c, d = (take(self._texels, x) for x in places)
        return materialize(mix(mix(a, b, across), mix(c, d, across), down))

    def _mipmaps(self, face: np.ndarray) -> np.ndarray:
        image, sides = Image.fromarray(face).convert("RGB"), 2 ** np.arange(self._levels + 1)
        levels = (np.asarray(image.resize((x, x), Image.Resampling.BOX)) for x in sides.tolist())
        return np.concatenate([x.reshape(-1, 3) @ 256 ** np.arange(3) for x in levels]).astype("u4")


def on_cube(direction: Vector) -> tuple[Array, Array, Array, Array]:
    """OpenGL's cube map: the face, (u, v) on it, and the direction's part along its axis."""
    x, y, z = direction
    is_x = (jnp.abs(x) >= jnp.abs(y)) & (jnp.abs(x) >= jnp.abs(z))
    is_y = ~is_x & (jnp.abs(y) >= jnp.abs(z))

    def by_axis(for_x: ArrayLike, for_y: ArrayLike, for_z: ArrayLike) -> Array:
        return jnp.where(is_x, for_x, jnp.where(is_y, for_y, for_z))

    major = by_axis(x, y, z)
    reach, sign = jnp.abs(major), jnp.sign(major)
    across, down = by_axis(-sign * z, x, sign * x), by_axis(-y, sign * z, -y)
    face = (by_axis(0, 2, 4) + (major < 0)).astype(jnp.int32)
    return face, (across / reach + 1) / 2, (down / reach + 1) / 2, reach


def on_sky(direction: Vector) -> tuple[Array, Array, Array, Array]:
    """`on_cube`, for a direction of the world. The sky's cube has y up."""
    x, y, z = direction
    return on_cube(Vector([x, z, -y]))


def take(table: Array, index: Array) -> jax.Array:
    """An entry for each pixel, with no test for a negative index."""
    return materialize(jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False))


def unpack(colour: Array) -> Vector:
    channels = (
        (colour >> shift & 255).astype(jnp.int32) for shift in np.array([0, 8, 16], np.uint32)
    )
    return Vector(x.astype(jnp.float32) * (1 / 255) for x in channels)


def pack(rgb: Vector) -> jax.Array:
    red, green, blue = ((jnp.clip(x, 0, 1) * 255 + 0.5).astype(jnp.int32) for x in rgb)
    return (red | green << 8 | blue << 16).astype(jnp.uint32)


def channels(packed: jax.Array) -> jax.Array:
    """With a last axis of red, green and blue."""
    return packed[..., None] >> np.array([0, 8, 16], np.uint32) & 255


def add(a: Array, b: Array) -> jax.Array:
    """Of packed colours. Each channel stops at its brightest."""
    masks = np.array([0xFF, 0xFF00, 0xFF0000], np.uint32)
    red, green, blue = (jnp.minimum((a & x) + (b & x), x) for x in masks)
    return red | green | blue


def mix(a: Array, b: Array, share: Array) -> Array:
    """Of packed colours, with `share` 256ths of `b`. Red and blue have room to go together."""
    share, masks = share.astype(jnp.uint32), np.array([0xFF00FF, 0x00FF00], np.uint32)
    ends, middle = (
        ((a & x) * (256 - share) + (b & x) * share + (x & 0x808080)) >> 8 & x for x in masks
    )
    return ends | middle


def faces(model: mujoco.MjModel, texture: int) -> list[np.ndarray]:
    shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
    image = model.tex_data[model.tex_adr[texture] :][: math.prod(shape)].reshape(shape)
    image = image[..., :3] if shape[2] >= 3 else image[..., 0]
    if model.tex_type[texture] == _FLAT:
        return [image]
    return [image] * 6 if shape[0] == shape[1] else np.split(image, 6)
