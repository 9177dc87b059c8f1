"""MuJoCo's sky, which is a cylinder around the camera, and the haze on an endless plane."""

import math

import jax.numpy as jnp
import mujoco

from mjxctrl.physics.engine.math.sparse_vectors import Vector, apply, dot
from mjxctrl.physics.fields import Array
from mjxctrl.rendering.raycast.shapes import Shape
from mjxctrl.rendering.raycast.view import View

_RADIUS = 0.7  # Of the far plane's distance. It is the cylinder's half height too.


def depth(view: View, ray: Vector) -> Array:
    x, y, z = apply(view.eye.mat, ray)
    return _RADIUS * view.far / jnp.maximum(jnp.sqrt(x * x + y * y), jnp.abs(z))


def haze(view: View, model: mujoco.MjModel, plane: Shape, ray: Vector) -> tuple[Array, Array]:
    """The depth and the opacity of a cone that rises from the plane to the horizon."""
    radius, inset, height = _RADIUS * view.far, model.vis.map.haze, plane.eye[2]
    descent = -dot(plane.turn[2], ray)
    outward = jnp.sqrt(jnp.maximum(dot(ray, ray) - descent**2, 0))
    reach = radius / (outward + radius * inset * descent / height)
    share = 1 - reach * descent / height  # Of the way up the cone.
    slope = math.atan2(1, inset)
    thickest = inset * math.sin(slope) / math.sin(0.75 * math.pi - slope) / math.sqrt(2)
    opacity = jnp.minimum(share / max(thickest, 1e-6), (1 - share) / (1 - thickest))
    return reach, jnp.where((descent > 0) & (height > 0), jnp.clip(opacity, 0, 1), 0)
