"""`fields.EXTRA` from an `mjx.Data`, for the backends that run MJX's own step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.fields import Fields
from mjxctrl.physics.model import conversion
from mjxctrl.timestep import Status


class Listed(NamedTuple):
    """An engine's own table of contacts, of which only some `belong` to this environment."""

    belongs: jax.Array
    geom: jax.Array
    dist: jax.Array
    pos: jax.Array
    frame: jax.Array
    friction: jax.Array
    dim: jax.Array
    rows: jax.Array  # (n, 10): the force of each of its constraint rows. Some are past its last.


def of_motion(model: mujoco.MjModel, data: mjx.Data, wanted: tuple[str, ...]) -> Fields:
    fields: Fields = {
        x: conversion.data_field(data, x) for x in ("cinert", "qfrc_bias") if x in wanted
    }
    if "M" in wanted:
        fields["M"] = _dense(model, conversion.data_field(data, "M"))
    return fields


def of_forces(data: mjx.Data, wanted: tuple[str, ...]) -> Fields:
    sources = {"cfrc_ext": "cfrc_ext", "qfrc_constraint": "qfrc_constraint", "substep_xpos": "xpos"}
    return {x: conversion.data_field(data, source) for x, source in sources.items() if x in wanted}


def contact_list(model: mujoco.MjModel, listed: Listed, slots: int) -> Fields:
    """With `most_contacts` and `status`."""
    count = listed.belongs.sum(dtype=jnp.int32)
    (places,) = jnp.nonzero(listed.belongs, size=slots)
    own = jax.tree.map(lambda x: jnp.asarray(x)[places], listed)
    axes = np.arange(6) < own.dim[:, None]
    force = own.rows[:, :6]
    if model.opt.cone == int(mujoco.mjtCone.mjCONE_PYRAMIDAL):
        plus, minus = own.rows[:, 0::2], own.rows[:, 1::2]
        normal = jnp.where(own.dim > 1, jnp.where(axes[:, 1:], plus + minus, 0).sum(1), plus[:, 0])
        force = jnp.column_stack([normal, own.friction * (plus - minus)])

    def filled(values: jax.Array, otherwise: int = 0) -> jax.Array:
        return jnp.where(np.arange(slots) < count, values.T, otherwise).T

    return {
        "contact_geom": filled(own.geom.astype(jnp.int32), -1),
        "contact_dist": filled(own.dist),
        "contact_pos": filled(own.pos),
        "contact_frame": filled(own.frame),
        "contact_force": filled(jnp.where(axes, force, 0)),
        "most_contacts": count,
        "status": jnp.where(count > slots, jnp.int32(Status.CONTACT_OVERFLOW), 0),
    }


def _dense(model: mujoco.MjModel, mass: jax.Array) -> jax.Array:
    """From a padded square, or from the rows of the lower triangle as C packs them."""
    if mass.ndim == 2:
        return mass[: model.nv, : model.nv]
    rows, columns = np.arange(model.nv).repeat(model.M_rownnz), model.M_colind
    return jnp.zeros((model.nv, model.nv)).at[rows, columns].set(mass).at[columns, rows].set(mass)
