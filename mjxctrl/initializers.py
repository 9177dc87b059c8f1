"""Pieces for a task's `initialize`. Each is bounded, and raises a `Status` flag if it fails."""

from mjxctrl.composer.initializers.inverse_kinematics import inverse_kinematics
from mjxctrl.composer.initializers.props import place_props, settle
from mjxctrl.composer.initializers.sampling import contact_free, random_joints, resample

__all__ = [
    "contact_free",
    "inverse_kinematics",
    "place_props",
    "random_joints",
    "resample",
    "settle",
]
