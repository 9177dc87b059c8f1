"""Rangefinders: the distance from a site, along its z axis, to the nearest visible geom."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import mesh_rays, rays
from mjxctrl.physics.engine.collision.terrain import Terrain
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import least, numpy_for
from mjxctrl.physics.engine.model import Model, may_hold
from mjxctrl.physics.engine.types import Motion
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import HFIELD, MESH
from mjxctrl.physics.transforms.derivatives import by_partials
from mjxctrl.physics.transforms.fusion import materialize


def _distance(m: Model, motion: Motion, ids: np.ndarray) -> Array:
    """-1 where there is none. A ray passes through its own body."""
    poses, sites = motion.poses, m.sensor_objid[ids]
    start, direction = materialize((poses.site_xpos[sites], vec.column(poses.site_xmat[sites], 2)))
    material_alpha = m.mat_rgba[m.geom_matid, 3] if m.nmat else 0
    xp = numpy_for(m.geom_rgba, material_alpha)
    visible = xp.where(m.geom_matid[:, None] < 0, m.geom_rgba[:, 3], material_alpha) > 0
    seen = visible[:, None] & (m.geom_bodyid[:, None] != m.site_bodyid[sites])[..., None]

    def cast(geoms: np.ndarray, distance: Callable[..., Array], *sizes: Array) -> Array:
        pos, mat = poses.geom_xpos[geoms, None], poses.geom_xmat[geoms, None]
        ray = materialize((vec.unapply(mat, start - pos), vec.unapply(mat, direction)))
        found = jnp.where(seen[geoms], by_partials(distance, *sizes, *ray), jnp.inf)
        return least(materialize(found))[0]

    nearest = jnp.full_like(start[:, 0], jnp.inf)
    for kind in np.setdiff1d(m.geom_type, [HFIELD, MESH]).tolist():
        (geoms,) = np.nonzero(m.geom_type == kind)
        to_shape = functools.partial(rays.distance, kind)
        nearest = jnp.minimum(nearest, cast(geoms, to_shape, m.geom_size[geoms, None]))
    if len(geoms := np.flatnonzero((m.geom_type == MESH) & may_hold(visible))):
        limit, meshes = jnp.where(seen[geoms], nearest, -1), m.geom_dataid[geoms]
        to_mesh = functools.partial(mesh_rays.distance, m.compiled, meshes, limit=limit)
        nearest = jnp.minimum(nearest, cast(geoms, to_mesh))
    for geom in np.flatnonzero(m.geom_type == HFIELD).tolist():
        terrain = Terrain(m.compiled, m.hfield_data, geom)
        to_terrain = functools.partial(_to_terrain, terrain, nearest)
        nearest = jnp.minimum(nearest, cast(np.array([geom]), to_terrain))
    return jnp.where(nearest < jnp.inf, nearest, -1)[:, None]


def _to_terrain(terrain: Terrain, limit: Array, start: Array, direction: Array) -> Array:
    distance = terrain.ray(start[0], direction[0], limit)
    return jnp.where(distance < limit, distance, jnp.inf)[None]


SENSORS: dict[int, Callable[[Model, Motion, np.ndarray], Array]] = {
    int(mujoco.mjtSensor.mjSENS_RANGEFINDER): _distance
}
