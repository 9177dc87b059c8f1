"""Stands in for `dm_control.locomotion.examples`."""

from mjxctrl.locomotion.examples import basic_cmu_2019, basic_rodent_2020, cmu_2020_tracking

__all__ = ["basic_cmu_2019", "basic_rodent_2020", "cmu_2020_tracking"]
