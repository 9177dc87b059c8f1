"""Stands in for `dm_control.suite`: `from mjxctrl import suite`.

Each domain's module has its task classes, such as `suite.cheetah.Run`, for variants to subclass.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from mjxctrl import registry
from mjxctrl.adapters.dm import DmEnvironment, to_dm_env
from mjxctrl.adapters.mutable_physics import MutablePhysics as Physics
from mjxctrl.adapters.stateful import seed_data
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.errors import PhysicsError, UsageError, check_count, unknown
from mjxctrl.tasks.suite import (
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
)

__all__ = [
    "ALL_TASKS",
    "BENCHMARKING",
    "EXTRA",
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
]

_ENVIRONMENT_KWARGS = ("flat_observation", "control_timestep", "n_sub_steps")


def _tagged(tag: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(name.split("/")) for name in registry.names(tag))


ALL_TASKS = _tagged("suite")
BENCHMARKING = _tagged("benchmarking")
EXTRA = tuple(sorted(_tagged("extra")))
TASKS_BY_DOMAIN = {
    domain: tuple(task for _, task in tasks)
    for domain, tasks in itertools.groupby(ALL_TASKS, lambda pair: pair[0])
}


def load(
    domain_name: str,
    task_name: str,
    task_kwargs: Mapping[str, Any] | None = None,
    environment_kwargs: Mapping[str, Any] | None = None,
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
      pixels: Observes a camera's image, as dm_control's pixel wrapper does.
    """
    name, options = f"{domain_name}/{task_name}", dict(task_kwargs or {})
    seed = options.pop("random", None)
    if isinstance(seed, np.random.RandomState):
        seed = int(seed.randint(2**32, dtype=np.uint32))
    for key in (environment_kwargs or {}).keys() - set(_ENVIRONMENT_KWARGS):
        raise unknown("entry of environment_kwargs", key, _ENVIRONMENT_KWARGS)
    options |= environment_kwargs or {}
    if (substeps := options.pop("n_sub_steps", None)) is not None:
        if options.get("control_timestep") is not None:
            raise UsageError("Give control_timestep or n_sub_steps, not both.")
        check_count("n_sub_steps", substeps, 1, 10**6)
        options["control_timestep"] = substeps * registry.spec(name).option.timestep
    if domain_name == "lqr":  # The model itself is random.
        options["seed"] = int(seed_data(None)[0]) if seed is None else seed
    env = registry.load(name, backend=backend, pixels=pixels, **options)
    return to_dm_env(env, seed=seed, visualize_reward=visualize_reward)
