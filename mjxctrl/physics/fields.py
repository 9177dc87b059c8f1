"""The fields of `mjx.Data` that a `Physics` carries; every backend computes the same ones."""

from typing import Any

Fields = dict[str, Any]
"""Arrays by their MuJoCo field name."""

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
