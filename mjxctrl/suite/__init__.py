"""Stands in for `dm_control.suite`: `from mjxctrl import suite`.

Each domain's module has its task classes, such as `suite.cheetah.Run`, for variants to subclass. It
also has dm_control's function for each task, and its `Physics` with the domain's helpers.
"""

import importlib
import itertools

from mjxctrl import registry
from mjxctrl.adapters.dm import DmEnvironment
from mjxctrl.adapters.mutable_physics import MutablePhysics as Physics
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.errors import PhysicsError
from mjxctrl.suite import (
    acrobot,
    ball_in_cup,
    cartpole,
    cheetah,
    dog,
    finger,
    fish,
    hopper,
    humanoid,
    humanoid_cmu,
    lqr,
    manipulator,
    pendulum,
    point_mass,
    quadruped,
    reacher,
    stacker,
    swimmer,
    walker,
    wrappers,
)
from mjxctrl.suite.loading import Options, build

__all__ = [
    "ALL_TASKS",
    "BENCHMARKING",
    "EASY",
    "EXTRA",
    "HARD",
    "NO_REWARD_VIZ",
    "REWARD_VIZ",
    "TASKS_BY_DOMAIN",
    "Physics",
    "PhysicsError",
    "acrobot",
    "ball_in_cup",
    "cartpole",
    "cheetah",
    "dog",
    "finger",
    "fish",
    "hopper",
    "humanoid",
    "humanoid_CMU",
    "humanoid_cmu",
    "load",
    "lqr",
    "manipulator",
    "pendulum",
    "point_mass",
    "quadruped",
    "reacher",
    "stacker",
    "swimmer",
    "walker",
    "wrappers",
]

humanoid_CMU = humanoid_cmu  # dm_control's spelling.


def _tagged(tag: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(name.split("/")) for name in registry.names(tag))


ALL_TASKS = _tagged("suite")
BENCHMARKING = _tagged("benchmarking")
EXTRA = tuple(sorted(_tagged("extra")))
EASY = (("ball_in_cup", "catch"), ("point_mass", "easy"), ("reacher", "easy"))
HARD = (("dog", "fetch"), *(x for x in ALL_TASKS if x[0] in ("manipulator", "stacker")))
NO_REWARD_VIZ = tuple(x for x in ALL_TASKS if x[0] == "dog")
REWARD_VIZ = tuple(sorted(x for x in ALL_TASKS if x not in NO_REWARD_VIZ))
TASKS_BY_DOMAIN = {
    domain: tuple(task for _, task in tasks)
    for domain, tasks in itertools.groupby(ALL_TASKS, lambda pair: pair[0])
}


_PHYSICS = {x: importlib.import_module(f"{__name__}.{x.lower()}").Physics for x in TASKS_BY_DOMAIN}


def load(
    domain_name: str,
    task_name: str,
    task_kwargs: Options = None,
    environment_kwargs: Options = None,
    visualize_reward: bool = False,
    *,
    backend: str = "mujoco",
    pixels: Pixels | None = None,
) -> DmEnvironment:
    """A stateful NumPy environment, as from `dm_control.suite.load`.

    Args:
      domain_name: Such as "walker".
      task_name: Such as "walk".
      task_kwargs: `random` (a seed or a `RandomState`), `time_limit`, and the task's own.
      environment_kwargs: `flat_observation`, and `control_timestep` or `n_sub_steps`.
      visualize_reward: Lets the colours follow the reward.
      backend: "mujoco" is the fastest for one environment.
      pixels: Observes a camera's image, drawn inside the step by JAX or by MuJoCo.
    """
    name, physics_class = f"{domain_name}/{task_name}", _PHYSICS.get(domain_name, Physics)
    options = task_kwargs, environment_kwargs, visualize_reward, backend, pixels
    return build(name, physics_class, *options)
