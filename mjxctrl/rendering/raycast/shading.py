"""The colour of a surface: OpenGL's fixed lighting, times its texture. In the camera's frame."""

import functools
from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp

from mjxctrl.physics.engine.math.sparse_vectors import Vector, dot
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.rendering.raycast import texture_mapping, textures
from mjxctrl.rendering.raycast.shapes import Shape, Shapes
from mjxctrl.rendering.raycast.viewpoints import Light

Blocked = Callable[[Vector, Vector, Array | float], Array]
"""Whether something lies within a distance of some points, along some directions."""

_SHINIEST = 128


def lit(
    shape: Shape, point: Vector, normal: Vector, lights: list[Light], blocked: Blocked | None
) -> Vector:
    """May be over 1, since MuJoCo adds each light that casts shadows in a pass of its own."""
    base, *others = in_passes(shape, point, normal, lights, blocked)
    return sum(others, base)


def in_passes(
    shape: Shape, point: Vector, normal: Vector, lights: list[Light], blocked: Blocked | None = None
) -> list[Vector]:
    """The colour from all lights that cast no shadow, and then from each of those that do.

    The diffuse colour is in proportion to the length of the `normal`, and the highlights are not.
    """
    rgb, to_eye = Vector(shape.rgba[:3]), materialize(unit(point * -1.0))
    base, passes, outward = rgb * shape.emission, [], unit(normal)
    for light in lights:
        to_light, distance, strength = _reach(light, point)
        facing, halfway = dot(normal, to_light), unit(to_light + to_eye)
        glint = shape.specular * _power(dot(outward, halfway), _SHINIEST * shape.shininess)
        direct = jnp.where(facing > 0, strength, 0)
        if blocked and light.casts_shadow:
            direct = jnp.where(blocked(point, to_light, distance), 0, direct)
        facing, glint = materialize((direct * facing, direct * glint))
        colour = times(rgb, Vector(light.ambient) * strength + Vector(light.diffuse) * facing)
        colour += Vector(light.specular) * glint
        if light.casts_shadow:
            passes.append(_saturated(colour))
        else:
            base += colour
    return [_saturated(base), *passes]


def texel(shapes: Shapes, shape: Shape, local: Vector, footprint: Array) -> Array:
    """The texture's packed colour at points in the shape's frame. A `footprint` is in metres."""
    atlas, scale = cast(textures.Atlas, shapes.atlas), shape.texture_scale
    footprint = footprint * jnp.maximum(scale[0], scale[1]) / 2

    def plain() -> Array:
        return jnp.full(footprint.shape, textures.WHITE, jnp.uint32)

    def cube() -> Array:
        face, u, v, reach = textures.on_cube(times(local, Vector(scale)))
        return atlas.look_up(shape.page + face, u, v, footprint / reach, repeats=False)

    def flat(kind: int) -> Array:
        u, v = texture_mapping.coordinates(kind, shape.half, scale, local)
        return atlas.look_up(shape.page, u, v, footprint, repeats=True)

    flats = [functools.partial(flat, kind) for kind in shapes.wrapped]
    return jax.lax.switch(shape.mapping, [plain, cube if shapes.has_cubes else plain, *flats])


def sky(shapes: Shapes, direction: Vector, pixel: Array) -> Array:
    """The packed colour in these directions of the world, which are a `pixel` apart."""
    atlas, page = cast(textures.Atlas, shapes.atlas), shapes.sky or 0
    face, u, v, reach = textures.on_sky(direction)
    return atlas.look_up(page + face, u, v, pixel / 2 / reach, repeats=False)


def unit(v: Vector) -> Vector:
    return v * jax.lax.rsqrt(jnp.maximum(dot(v, v), 1e-30))


def times(a: Vector, b: Vector) -> Vector:
    return Vector(x * y for x, y in zip(a, b, strict=True))


def _reach(light: Light, point: Vector) -> tuple[Vector, Array | float, Array | float]:
    """The direction and the distance to the light, and the share of it that arrives."""
    if light.pos is None or light.attenuation is None:
        return Vector(-light.direction), jnp.inf, 1.0
    gap = Vector(light.pos) - point
    distance = materialize(jnp.sqrt(dot(gap, gap)))
    to_light, (constant, linear, quadratic) = materialize(gap * (1 / distance)), light.attenuation
    strength = 1 / (constant + distance * (linear + distance * quadratic))
    if light.cone:
        alignment, (least, exponent) = -dot(to_light, Vector(light.direction)), light.cone
        strength *= jnp.where(alignment >= least, _power(alignment, exponent), 0)
    return to_light, distance, materialize(strength)


def _power(cosine: Array, exponent: Array) -> Array:
    """XLA vectorises exp and log on a CPU, but not pow."""
    return jnp.exp(jnp.maximum(exponent * jnp.log(jnp.maximum(cosine, 1e-6)), -30))


def _saturated(colour: Vector) -> Vector:
    return Vector(jnp.minimum(x, 1) for x in colour)
