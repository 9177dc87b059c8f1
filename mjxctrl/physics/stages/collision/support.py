"""Support functions: the point of a convex geom that lies furthest in a direction."""

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.collision.geometry import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    MESH,
    SPHERE,
    Geom,
)
from mjxctrl.physics.stages.lanes import Array


def rounding(geom: Geom) -> Array:
    """Spheres and capsules are a point or a segment, their core, grown by this radius."""
    return jnp.where((geom.kind == SPHERE) | (geom.kind == CAPSULE), geom.size[..., 0, :], 0)


def core_support(geom: Geom, direction: Array) -> Array:
    """The furthest point of the geom's core, from its centre, in world axes."""
    local, point = vec.unapply(geom.mat, direction), 0 * vec.X
    for kind in geom.kinds - {SPHERE}:
        point = vec.choose(geom.kind == kind, _LOCAL[kind](geom, local), point)
    return vec.apply(geom.mat, point) + jnp.zeros_like(direction)


def support(geom: Geom, direction: Array) -> Array:
    """The furthest point of the geom, from its centre, for a unit direction."""
    return core_support(geom, direction) + vec.scale(direction, rounding(geom))


def hull_vertices(model: mujoco.MjModel, meshes: np.ndarray) -> np.ndarray:
    """(meshes, V, 3, 1): each one's hull, padded with repeats. Mesh -1 is a point."""
    hulls = [np.zeros((1, 3)) if mesh < 0 else _hull(model, mesh) for mesh in meshes]
    most = max(map(len, hulls))
    return np.stack([np.resize(hull, (most, 3)) for hull in hulls])[..., None].astype(float)


def _hull(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    return mesh_vertices(model, mesh)[np.unique(np.concatenate(mesh_polygons(model, mesh)))]


def mesh_vertices(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]


def mesh_polygons(model: mujoco.MjModel, mesh: int) -> list[np.ndarray]:
    """The faces of the mesh's hull, as indices of its vertices."""
    faces = model.mesh_polyadr[mesh] + np.arange(model.mesh_polynum[mesh])
    return [
        model.mesh_polyvert[model.mesh_polyvertadr[i] :][: model.mesh_polyvertnum[i]] for i in faces
    ]


def _box(geom: Geom, direction: Array) -> Array:
    return jnp.where(direction < 0, -geom.size, geom.size)


def _capsule(geom: Geom, direction: Array) -> Array:
    half = geom.size[..., 1, :]
    return vec.scale(vec.Z, jnp.where(direction[..., 2, :] < 0, -half, half))


def _cylinder(geom: Geom, direction: Array) -> Array:
    return _capsule(geom, direction) + vec.scale(
        vec.unit(direction * (1 - vec.Z), 0), geom.size[..., 0, :]
    )


def _ellipsoid(geom: Geom, direction: Array) -> Array:
    return geom.size * vec.unit(geom.size * direction)


def _mesh(geom: Geom, direction: Array) -> Array:
    reach = vec.dot(geom.vertices, direction[..., None, :, :])
    furthest = jnp.argmax(reach, axis=-2)[..., None, None, :]
    vertices = jnp.broadcast_to(geom.vertices, (*reach.shape[:-1], 3, reach.shape[-1]))
    return jnp.take_along_axis(vertices, furthest, -3, mode="clip")[..., 0, :, :]


_LOCAL = {CAPSULE: _capsule, ELLIPSOID: _ellipsoid, CYLINDER: _cylinder, BOX: _box, MESH: _mesh}
