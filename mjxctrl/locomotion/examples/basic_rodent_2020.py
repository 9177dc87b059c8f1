"""Stands in for `dm_control.locomotion.examples.basic_rodent_2020`."""

from mjxctrl.locomotion.examples.loading import loader

__all__ = ["rodent_escape_bowl", "rodent_maze_forage", "rodent_run_gaps", "rodent_two_touch"]

rodent_escape_bowl = loader("rodent_escape_bowl", __name__)
rodent_run_gaps = loader("rodent_run_gaps", __name__)
rodent_maze_forage = loader("rodent_maze_forage", __name__)
rodent_two_touch = loader("rodent_two_touch", __name__)
