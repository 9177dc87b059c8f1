"""How MuJoCo wraps a flat texture on each kind of shape, as measured from its images."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX, CAPSULE, CYLINDER, HFIELD, MESH, PLANE


def coordinates(kind: int, half: Array, density: Array, point: Vector) -> tuple[Array, Array]:
    """(u, v) at a point of the surface, with a whole texture to each unit.

    Args:
      kind: The geom's type.
      half: Its half extents.
      density: Twice the repeats a metre, along x and y.
      point: In its frame.
    """
    (x, y, z), (a, b, c) = point, half
    if kind in (PLANE, HFIELD, MESH):
        u, v = x * density[0] / 2, -y * density[1] / 2
        has_corner = (kind == PLANE) & (a > 0) & (b > 0)
        starts = (jnp.where(has_corner, half[i] * density[i] / 2, -0.5) for i in (0, 1))
        return u + next(starts), v + next(starts)
    if kind == BOX:
        x, y, z = x / a, y / b, z / c
        on_top = jnp.abs(z) >= jnp.maximum(jnp.abs(x), jnp.abs(y))
        on_end = ~on_top & (jnp.abs(x) > jnp.abs(y))
        u, v = (1 + jnp.where(on_end, y, x)) / 2, (1 - jnp.where(on_top, y, z)) / 2
    else:
        u, v = _around(kind, x / a, y / b, z, half)
    return u * a * density[0], v * b * density[1]


def _around(kind: int, x: Array, y: Array, z: Array, half: Array) -> tuple[Array, Array]:
    """On a shape that is round about z. `x` and `y` are in radii."""
    longitude, (radius, _, length) = jnp.arctan2(y, x) / (2 * np.pi) % 1, half
    if kind == CYLINDER:
        on_cap = (z / length) ** 2 > x * x + y * y
        on_side = longitude, (1 - z / length) / 2
        return jnp.where(on_cap, (1 + x) / 2, on_side[0]), jnp.where(
            on_cap, (1 + y) / 2, on_side[1]
        )
    if kind == CAPSULE:
        tube = length - radius
        latitude = _latitude((z - jnp.clip(z, -tube, tube)) / radius)
        on_caps = jnp.where(z > 0, 1, 0) - 2 * latitude
        return longitude, jnp.where(jnp.abs(z) > tube, on_caps, (1 - z / tube) / 2)
    return longitude, 0.5 - _latitude(z / length)


def _latitude(sine: Array) -> Array:
    """From -1/2 to 1/2."""
    return jnp.arcsin(jnp.clip(sine, -1, 1)) / np.pi
