"""Rangefinders: the distance from a site, along its z axis, to the nearest visible geom."""

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.collision.terrain import Terrain
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.types import Array, Data, Model, least
from mjxctrl.physics.transforms.fusion import materialize

_HFIELD = int(mujoco.mjtGeom.mjGEOM_HFIELD)


def measure(m: Model, d: Data, sites: np.ndarray) -> Array:
    """-1 where there is none. A ray passes through its own body."""
    start, direction = materialize((d.site_xpos[sites], vec.column(d.site_xmat[sites], 2)))
    material_alpha = m.mat_rgba[m.geom_matid, 3] if m.nmat else 0
    visible = jnp.where(m.geom_matid[:, None] < 0, m.geom_rgba[:, 3], material_alpha) > 0
    seen = visible[:, None] & (m.geom_bodyid[:, None] != m.site_bodyid[sites])[..., None]

    def in_frames_of(geoms: np.ndarray) -> Array:
        pos, mat = d.geom_xpos[geoms, None], d.geom_xmat[geoms, None]
        return materialize((vec.unapply(mat, start - pos), vec.unapply(mat, direction)))

    nearest = jnp.full_like(start[:, 0], jnp.inf)
    for kind in np.setdiff1d(m.geom_type, [_HFIELD]).tolist():
        (geoms,) = np.nonzero(m.geom_type == kind)
        distances = rays.distance(kind, m.geom_size[geoms, None], *in_frames_of(geoms))
        nearest = jnp.minimum(
            nearest, least(materialize(jnp.where(seen[geoms], distances, jnp.inf)))[0]
        )
    for geom in np.flatnonzero(m.geom_type == _HFIELD).tolist():
        (origin,), (heading,) = in_frames_of(np.array([geom]))
        nearest = jnp.where(seen[geom], Terrain(m, d, geom).ray(origin, heading, nearest), nearest)
    return jnp.where(nearest < jnp.inf, nearest, -1)[:, None]
