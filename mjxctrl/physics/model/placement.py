"""Mocap bodies and free ones are where the state puts them, and `body_pos` is only their start."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.tree import Tree


def of_free_bodies(model: mujoco.MjModel, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Their ids, and the places in `qpos` that stand for `name`, "body_pos" or "body_quat"."""
    is_free = Tree(model).is_free
    offsets = np.arange(3) if name == "body_pos" else np.arange(3, 7)
    return model.jnt_bodyid[is_free], model.jnt_qposadr[is_free, None] + offsets


def follow(model: mujoco.MjModel, data: mjx.Data, name: str, old: Array, new: Array) -> mjx.Data:
    """`data` with each entry that has changed in this field written to the state too."""

    def moved(bodies: np.ndarray, now: Array) -> jax.Array:
        return jnp.where(new[..., bodies, :] != old[..., bodies, :], new[..., bodies, :], now)

    (mocap,), mocap_field = np.nonzero(model.body_mocapid >= 0), name.replace("body", "mocap")
    if len(mocap):
        data = data.replace(**{mocap_field: moved(mocap, getattr(data, mocap_field))})
    free, places = of_free_bodies(model, name)
    if len(free):
        qpos = jnp.asarray(data.qpos)
        data = data.replace(qpos=qpos.at[..., places].set(moved(free, qpos[..., places])))
    return data
