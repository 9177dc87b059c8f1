"""Pieces for a task's `initialize`. Each is bounded, and raises a `Status` flag if it fails."""

from mjxctrl.composer.initializers import contact_free, random_joints, resample
from mjxctrl.composer.inverse_kinematics import inverse_kinematics
from mjxctrl.composer.props import place_props, settle

__all__ = [
    "contact_free",
    "inverse_kinematics",
    "place_props",
    "random_joints",
    "resample",
    "settle",
]
