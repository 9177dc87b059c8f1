"""dm_control's tasks as pure JAX functions."""

import contextlib
import io

with contextlib.redirect_stdout(io.StringIO()):
    import mujoco.mjx  # noqa: F401  It prints two lines if Warp is not installed.

from mjxctrl import rewards
from mjxctrl.composer.env import Env, State
from mjxctrl.composer.rollout import rollout
from mjxctrl.composer.task import Task
from mjxctrl.physics.physics import Physics
from mjxctrl.registry import load, names
from mjxctrl.timestep import Status, TimeStep

__all__ = [
    "Env",
    "Physics",
    "State",
    "Status",
    "Task",
    "TimeStep",
    "load",
    "names",
    "rewards",
    "rollout",
]
