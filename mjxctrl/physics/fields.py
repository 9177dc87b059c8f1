"""The fields of `mjx.Data` that a `Physics` carries; every backend computes the same ones."""

from typing import NamedTuple, TypeAlias

import jax
import numpy as np

Array: TypeAlias = jax.Array | np.ndarray
"""A JAX array, or a NumPy one where the value is known while tracing."""

Fields = dict[str, Array]
"""Arrays by their MuJoCo field name."""

HostFields = dict[str, np.ndarray]

GRAVITY = "opt.gravity"
"""The one option that an episode may write, under this name among its model fields."""

INPUTS = (
    "time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "qfrc_applied",
    "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata", "plugin_state", "plastic",
)  # fmt: skip
"""MuJoCo's integration state: all that a step depends on, and all that can be written."""

POSES = (
    "xpos", "xquat", "xmat", "xipos", "ximat", "xanchor", "xaxis", "geom_xpos", "geom_xmat",
    "site_xpos", "site_xmat", "subtree_com",
)  # fmt: skip

MOTION = ("cvel", "ten_length")

FORCES = ("qacc", "actuator_force", "qfrc_actuator")
"""After a step these describe its last substep, as do the force sensors."""

OUTPUTS = (*POSES, *MOTION, *FORCES, "sensordata")

EXTRA = ("cinert", "M", "qfrc_bias", "cfrc_ext", "qfrc_constraint", "contact", "substep_xpos")
"""Computed only if a task asks. After a step, all but the first three describe its last substep."""


def empty_contacts(slots: int) -> HostFields:
    """The fields that "contact" stands for."""
    shapes = {"dist": (), "pos": (3,), "frame": (3, 3), "force": (6,)}
    reals = {f"contact_{name}": np.zeros((slots, *shape)) for name, shape in shapes.items()}
    return {"contact_geom": np.full((slots, 2), -1, np.int32)} | reals


class Between(NamedTuple):
    """Two groups of geom ids."""

    these: tuple[int, ...]
    those: tuple[int, ...]

    def joins(self, first: Array, second: Array) -> Array:
        """Which of these pairs of geom ids have one in each group."""

        def has(group: tuple[int, ...], ids: Array) -> Array:
            return (ids[..., None] == np.array(group, np.int32)).sum(axis=-1) > 0

        forwards = has(self.these, first) & has(self.those, second)
        return forwards | (has(self.those, first) & has(self.these, second))
