"""dm_control's own composed environments, without their cameras."""

import functools
import importlib.util
from typing import Any

_NEED_DOWNLOADS = "soccer/humanoid", "locomotion/cmu_humanoid_tracking"


def load(task: str) -> Any:
    """None if dm_control is not installed, or cannot load this task without a download."""
    if not importlib.util.find_spec("dm_control") or task in _NEED_DOWNLOADS:
        return None
    family, name = task.split("/")
    env = {"locomotion": _locomotion, "soccer": _soccer, "manipulation": _manipulation}[family](
        name
    )
    observables = env.task.observables
    for group in observables if isinstance(observables, list) else [observables]:
        for key, observable in group.items():
            if "camera" in key or key == "front_close":
                observable.enabled = False
    return env


def _locomotion(name: str) -> Any:
    from dm_control import composer
    from dm_control.locomotion import arenas, props, tasks, walkers
    from dm_control.locomotion.examples import basic_cmu_2019, basic_rodent_2020

    if not name.startswith("ant_"):
        return getattr(basic_rodent_2020 if "rodent" in name else basic_cmu_2019, name)(0)
    ant = walkers.Ant()
    if name == "ant_run_corridor":
        task = tasks.RunThroughCorridor(ant, arenas.EmptyCorridor(10, 100), (0.5, 0, 0))
    elif name == "ant_go_to_target":
        task = tasks.GoToTarget(ant, arenas.Floor())
    else:
        maze = arenas.RandomMazeWithTargets(11, 11, 3, 2, 4, 4, 5, 1, 3)
        sphere = functools.partial(props.TargetSphere, radius=0.4)
        task = tasks.ManyGoalsMaze(ant, maze, sphere, 50, physics_timestep=0.005)
    return composer.Environment(task, 30, 0, strip_singleton_obs_buffer_dim=True)


def _soccer(name: str) -> Any:
    from dm_control.locomotion import soccer

    return soccer.load(2, random_state=0, walker_type=soccer.WalkerType[name.upper()])


def _manipulation(name: str) -> Any:
    from dm_control import manipulation

    return manipulation.load(name, 0)
