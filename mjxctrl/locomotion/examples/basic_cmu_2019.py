"""Stands in for `dm_control.locomotion.examples.basic_cmu_2019`."""

from mjxctrl.locomotion.examples.loading import loader

__all__ = [
    "cmu_humanoid_go_to_target",
    "cmu_humanoid_heterogeneous_forage",
    "cmu_humanoid_maze_forage",
    "cmu_humanoid_run_gaps",
    "cmu_humanoid_run_walls",
]

cmu_humanoid_run_walls = loader("cmu_humanoid_run_walls", __name__)
cmu_humanoid_run_gaps = loader("cmu_humanoid_run_gaps", __name__)
cmu_humanoid_go_to_target = loader("cmu_humanoid_go_to_target", __name__)
cmu_humanoid_maze_forage = loader("cmu_humanoid_maze_forage", __name__)
cmu_humanoid_heterogeneous_forage = loader("cmu_humanoid_heterogeneous_forage", __name__)
