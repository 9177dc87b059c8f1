"""Stands in for `dm_control.locomotion.examples.cmu_2020_tracking`."""

from mjxctrl.locomotion.examples.loading import loader

__all__ = ["cmu_humanoid_tracking"]

cmu_humanoid_tracking = loader("cmu_humanoid_tracking", __name__)
