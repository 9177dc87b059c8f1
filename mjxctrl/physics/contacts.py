"""The list of contacts, as a task that asks for it gets it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Contacts(NamedTuple):
    """A fixed number of slots, filled from the front. An empty one is zero, with geoms -1.

    Attributes:
      geom: (slots, 2), the ids of the two geoms.
      dist: The distance between them, which is negative where they overlap.
      pos: (slots, 3), midway between them.
      frame: (slots, 3, 3): the normal, from the first geom to the second, and two tangents.
      force: (slots, 6), in that frame: the force and the torque on the second geom.
    """

    geom: jax.Array
    dist: jax.Array
    pos: jax.Array
    frame: jax.Array
    force: jax.Array


def net_force(contacts: Contacts, these: np.ndarray, those: np.ndarray) -> jax.Array:
    """In world axes, on the geoms flagged in `these` from those flagged in `those`."""
    on, by = (jnp.append(flags, False)[contacts.geom] for flags in (these, those))
    sign = (on[..., 1] & by[..., 0]).astype(float) - (on[..., 0] & by[..., 1])
    return (sign[..., None, None] * contacts.force[..., :3, None] * contacts.frame).sum((-3, -2))
