"""Model constants that must follow a written field, or the engines would disagree."""

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.physics.fields import Fields
from mjxctrl.physics.stages.tree import Tree

_GEOM = mujoco.mjtGeom


def following(model: mujoco.MjModel, name: str, values: jax.Array) -> Fields:
    """The fields that change when `name` takes these values."""
    if name == "body_mass":
        return {"body_subtreemass": (values[..., None, :] * Tree(model).subtree).sum(-1)}
    if name == "geom_size":
        return {"geom_rbound": _bounding_radius(model, values)}
    return {}


def _bounding_radius(model: mujoco.MjModel, size: jax.Array) -> jax.Array:
    by_type = {
        _GEOM.mjGEOM_SPHERE: size[..., 0],
        _GEOM.mjGEOM_CAPSULE: size[..., 0] + size[..., 1],
        _GEOM.mjGEOM_ELLIPSOID: size.max(-1),
        _GEOM.mjGEOM_CYLINDER: jnp.linalg.norm(size[..., :2], axis=-1),
        _GEOM.mjGEOM_BOX: jnp.linalg.norm(size, axis=-1),
    }
    radius = jnp.asarray(model.geom_rbound)
    for geom_type, value in by_type.items():
        radius = jnp.where(model.geom_type == int(geom_type), value, radius)
    return radius
