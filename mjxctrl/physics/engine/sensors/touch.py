"""Touch: the normal forces of a body's contacts whose outward ray starts in or meets a site."""

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import ContactForces, Contacts, Dynamics, Poses
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import for_rows


def touch(m: Model, now: Dynamics, sites: np.ndarray) -> Array:
    """(sites, L)."""
    readings = jnp.zeros((len(sites), now.motion.state.lanes))
    if not (now.contacts and now.solution.contacts):
        return readings
    for kind in np.unique(m.site_type[sites]).tolist():
        alike = m.site_type[sites] == kind
        felt = _of_one_shape(m, now.motion.poses, now.contacts, now.solution.contacts, sites[alike])
        readings = readings.at[alike].set(felt)
    return readings


def _of_one_shape(
    m: Model, poses: Poses, contacts: Contacts, forces: ContactForces, sites: np.ndarray
) -> Array:
    first, second = (
        jnp.broadcast_to(x, contacts.dist.shape) for x in (forces.first_body, forces.second_body)
    )
    body, pos, mat = m.site_bodyid[sites, None], poses.site_xpos[sites], poses.site_xmat[sites]

    def add_slot(k: Array, sums: Array) -> jax.Array:
        outward = vec.scale(contacts.frame[k, 0], jnp.where(body == second[k], -1, 1))
        ray = materialize((vec.unapply(mat, contacts.pos[k] - pos), vec.unapply(mat, outward)))
        meets = rays.distance(int(m.site_type[sites[0]]), m.site_size[sites], *ray) < jnp.inf
        felt = meets & ((body == first[k]) | (body == second[k]))
        return jnp.where(felt, jnp.maximum(forces.force[k, 0], 0), 0) + sums

    return for_rows(add_slot, contacts.used, len(contacts.dist), jnp.zeros_like(pos[:, 0]))
