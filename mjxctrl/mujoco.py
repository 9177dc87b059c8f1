"""Stands in for `dm_control.mujoco`. Like that, it also has every name of `mujoco` itself."""

import mujoco
from dm_env import specs

from mjxctrl.adapters.camera import Camera, MovableCamera
from mjxctrl.adapters.mutable_physics import MutablePhysics as Physics
from mjxctrl.composer.compiled import actuator_spec
from mjxctrl.rendering.decorations import TextOverlay

__all__ = ["Camera", "MovableCamera", "Physics", "TextOverlay", "action_spec"]


def action_spec(physics: Physics) -> specs.BoundedArray:
    """The ranges of its actuators."""
    return actuator_spec(physics.model, float)


def __getattr__(name: str) -> object:
    if name == "__path__":  # Or Python would import its modules a second time, as ours.
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(mujoco, name)
