"""Rangefinders: the distance from a site, along its z axis, to the nearest visible geom."""

from collections.abc import Callable

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.collision.terrain import Terrain
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import least
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import Motion
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import HFIELD
from mjxctrl.physics.transforms.fusion import materialize


def _distance(m: Model, motion: Motion, ids: np.ndarray) -> Array:
    """-1 where there is none. A ray passes through its own body."""
    poses, sites = motion.poses, m.sensor_objid[ids]
    start, direction = materialize((poses.site_xpos[sites], vec.column(poses.site_xmat[sites], 2)))
    material_alpha = m.mat_rgba[m.geom_matid, 3] if m.nmat else 0
    visible = jnp.where(m.geom_matid[:, None] < 0, m.geom_rgba[:, 3], material_alpha) > 0
    seen = visible[:, None] & (m.geom_bodyid[:, None] != m.site_bodyid[sites])[..., None]

    def in_frames_of(geoms: np.ndarray) -> tuple[Array, Array]:
        pos, mat = poses.geom_xpos[geoms, None], poses.geom_xmat[geoms, None]
        return materialize((vec.unapply(mat, start - pos), vec.unapply(mat, direction)))

    nearest = jnp.full_like(start[:, 0], jnp.inf)
    for kind in np.setdiff1d(m.geom_type, [HFIELD]).tolist():
        (geoms,) = np.nonzero(m.geom_type == kind)
        distances = rays.distance(kind, m.geom_size[geoms, None], *in_frames_of(geoms))
        nearest = jnp.minimum(
            nearest, least(materialize(jnp.where(seen[geoms], distances, jnp.inf)))[0]
        )
    for geom in np.flatnonzero(m.geom_type == HFIELD).tolist():
        (origin,), (heading,) = in_frames_of(np.array([geom]))
        nearest = jnp.where(
            seen[geom],
            Terrain(m.compiled, m.hfield_data, geom).ray(origin, heading, nearest),
            nearest,
        )
    return jnp.where(nearest < jnp.inf, nearest, -1)[:, None]


SENSORS: dict[int, Callable[[Model, Motion, np.ndarray], Array]] = {
    int(mujoco.mjtSensor.mjSENS_RANGEFINDER): _distance
}
