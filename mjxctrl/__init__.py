"""dm_control's tasks as pure JAX functions."""

import importlib
from types import ModuleType

from mjxctrl import _engines  # noqa: F401

# isort: split
from mjxctrl import (
    adapters,
    gymnasium_ids,
    initializers,
    locomotion,
    manipulation,
    mjcf,
    mocap,
    mujoco,
    rewards,
    suite,
    testing,
    variations,
    viewer,
    wrappers,
)
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.env import Env
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.composer.rollout import rollout
from mjxctrl.composer.state import State
from mjxctrl.composer.task import Task
from mjxctrl.errors import PhysicsError
from mjxctrl.own_tasks import register
from mjxctrl.physics.physics import Physics
from mjxctrl.physics.transforms.cores import use_all_cores
from mjxctrl.physics.transforms.traces import use_cache
from mjxctrl.registry import load, names
from mjxctrl.timestep import Status, TimeStep

__all__ = [
    "Entity",
    "Env",
    "Observable",
    "Physics",
    "PhysicsError",
    "Pixels",
    "State",
    "Status",
    "Task",
    "TimeStep",
    "adapters",
    "agents",
    "initializers",
    "load",
    "locomotion",
    "manipulation",
    "mjcf",
    "mocap",
    "mujoco",
    "names",
    "register",
    "rewards",
    "rollout",
    "suite",
    "testing",
    "use_all_cores",
    "use_cache",
    "utils",
    "variations",
    "viewer",
    "wrappers",
]

gymnasium_ids.register(*names())


def __getattr__(name: str) -> ModuleType:
    """These import libraries that are slow to load, so that waits for their first use."""
    if name in ("agents", "utils"):
        return importlib.import_module(f"mjxctrl.{name}")
    raise AttributeError(f"module 'mjxctrl' has no attribute {name!r}")
