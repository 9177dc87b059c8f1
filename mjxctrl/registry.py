"""From ids such as "walker/walk" to environments."""

import dataclasses
import importlib
import warnings
from collections.abc import Mapping
from typing import Any

import mujoco

from mjxctrl.composer.env import Env
from mjxctrl.composer.pixels import Pixels
from mjxctrl.composer.task import Task, to_spec
from mjxctrl.errors import SingleContactWarning, unknown
from mjxctrl.tasks.domain import Domain

_SUITE = (
    "acrobot", "ball_in_cup", "cartpole", "cheetah", "dog", "finger", "fish", "hopper", "humanoid",
    "humanoid_CMU", "lqr", "manipulator", "pendulum", "point_mass", "quadruped", "reacher",
    "stacker", "swimmer", "walker",
)  # fmt: skip
TAGS = (
    "suite",
    "benchmarking",
    "extra",
    "locomotion",
    "soccer",
    "manipulation",
    "features",
    "vision",
)


def names(tag: str | None = None) -> tuple[str, ...]:
    """The ids of all tasks, or of those with a tag such as "benchmarking"."""
    if tag is not None and tag not in TAGS:
        raise unknown("tag", tag, TAGS)
    ids = [f"{domain}/{task}" for domain in _SUITE for task in _domain(domain).tasks]
    return tuple(name for name in ids if tag is None or tag in tags(name))


def tags(name: str) -> tuple[str, ...]:
    domain, task = _find(name)
    return "suite", "extra" if task in domain.extra else "benchmarking"


def task(name: str) -> Task:
    """The task with its default arguments."""
    domain, task = _find(name)
    return domain.tasks[task]


def spec(name: str) -> mujoco.MjSpec:
    """The task's model, with its default arguments."""
    return to_spec(task(name).build())


def load(
    name: str,
    *,
    backend: str = "mjx",
    tuned: bool = True,
    time_limit: float | None = None,
    control_timestep: float | None = None,
    flat_observation: bool = False,
    contact_slots: int | None = None,
    vary: Mapping[Any, Any] | None = None,
    pixels: Pixels | None = None,
    **task_arguments: Any,
) -> Env:
    """The environment of a built-in task, such as "walker/walk".

    The options are `Env`'s, and None is the task's own setting. Any other argument goes to the
    task: `load("cartpole/swingup", num_poles=4)`.
    """
    domain, task = _find(name)
    options: dict[str, Any] = {
        "tuned": tuned,
        "time_limit": domain.time_limit if time_limit is None else time_limit,
        "control_timestep": domain.control_timestep
        if control_timestep is None
        else control_timestep,
        "flat_observation": flat_observation,
    }
    own_slots = domain.contact_slots if backend == "mjx" else None  # Warp counts them otherwise.
    # The effect on the built-in tasks is measured, and stated in the docs.
    with warnings.catch_warnings(action="ignore", category=SingleContactWarning):
        env = Env(
            _configure(name, domain.tasks[task], task_arguments),
            backend=backend,
            contact_slots=own_slots if contact_slots is None else contact_slots,
            vary=vary,
            pixels=pixels,
            **options,
        )
    if not vary:  # A variation may hold any function, so a run's folder cannot store it.
        options |= {"pixels": dataclasses.asdict(pixels)} if pixels else {}
        env._loaded_as = name, options | {"contact_slots": contact_slots} | task_arguments
    return env


def _domain(name: str) -> Domain:
    return importlib.import_module(f"mjxctrl.tasks.suite.{name.lower()}").DOMAIN


def _find(name: str) -> tuple[Domain, str]:
    domain, _, task = str(name).partition("/")
    if domain not in _SUITE or task not in _domain(domain).tasks:
        raise unknown("task", name, names())
    return _domain(domain), task


def _configure(name: str, task: Any, arguments: dict[str, Any]) -> Task:
    accepted = [field.name for field in dataclasses.fields(task)]
    for argument in arguments.keys() - accepted:
        raise unknown(f"argument of {name}", argument, [*accepted, *(load.__kwdefaults__ or ())])
    return dataclasses.replace(task, **arguments)
