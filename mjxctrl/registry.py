"""From ids such as "walker/walk" to environments."""

import dataclasses
import functools
import importlib
import inspect
import warnings
from typing import cast

import mujoco

from mjxctrl.composer.env import Env
from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.composer.randomiser import Vary
from mjxctrl.composer.recipes import Recipe
from mjxctrl.composer.task import Task, to_spec
from mjxctrl.errors import SingleContactWarning, UsageError, unknown
from mjxctrl.tasks.domain import Domain, Entry

_SUITE = (
    "acrobot", "ball_in_cup", "cartpole", "cheetah", "dog", "finger", "fish", "hopper", "humanoid",
    "humanoid_CMU", "lqr", "manipulator", "pendulum", "point_mass", "quadruped", "reacher",
    "stacker", "swimmer", "walker",
)  # fmt: skip
# For each prefix of ids, the module under `tasks` that has its `DOMAIN`.
_MODULES = {domain: f"suite.{domain.lower()}" for domain in _SUITE}
_MODULES |= {x: f"{x}.examples" for x in ("locomotion", "soccer", "manipulation")}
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

_own: dict[str, Entry] = {}


def add(name: str, entry: Entry) -> None:
    if name in _built_in():
        raise UsageError(
            f"{name} is a built-in task. Choose another id, such as 'mine/{name.split('/')[1]}'."
        )
    _own[name] = entry


def options_of(task: Task) -> dict[str, object]:
    """Those of `Env` with which this task was registered, if it was."""
    for entry in _own.values():
        if entry.original is task:
            return {
                x: getattr(entry, x) for x in ("control_timestep", "time_limit", "contact_slots")
            }
    return {}


def names(tag: str | None = None) -> tuple[str, ...]:
    """The ids of all tasks, or of those with a tag such as "benchmarking"."""
    if tag is not None and tag not in TAGS:
        raise unknown("tag", tag, TAGS)
    return tuple(name for name in _entries() if tag is None or tag in tags(name))


def tags(name: str) -> tuple[str, ...]:
    return _find(name).tags


def task(name: str) -> Task:
    """The task with its default arguments."""
    return _find(name).make()


def task_defaults(name: str) -> dict[str, object]:
    """The task's own arguments, with their defaults."""
    return {x: y.default for x, y in inspect.signature(_find(name).make).parameters.items()}


def without_camera(name: str) -> dict[str, bool]:
    """The arguments that switch off the task's camera, if it has one."""
    return {"camera": False} if "camera" in _find(name).arguments else {}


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
    vary: Vary | None = None,
    pixels: Pixels | None = None,
    **task_arguments: object,
) -> Env:
    """The environment of a task's id, such as "walker/walk".

    The options are `Env`'s, and None is the task's own setting. Any other argument goes to the
    task: `load("cartpole/swingup", num_poles=4)`.
    """
    entry = _find(name)
    for argument in task_arguments.keys() - entry.arguments:
        known = [*entry.arguments, *(load.__kwdefaults__ or ())]
        raise unknown(f"argument of {name}", argument, known)
    task = entry.make(**task_arguments)
    if not isinstance(task, Task):
        raise UsageError(
            f"The function registered as {name} must return a Task; got {type(task).__name__}."
        )
    time_limit = cast(float, entry.time_limit) if time_limit is None else time_limit
    control_timestep = entry.control_timestep if control_timestep is None else control_timestep
    own_slots = None if backend == "warp" else entry.contact_slots  # Warp counts them otherwise.
    own_slots = own_slots(task) if callable(own_slots) else own_slots
    settings = {
        "backend": backend,
        "contact_slots": own_slots if contact_slots is None else contact_slots,
        "vary": vary,
        "pixels": pixels,
        "tuned": tuned,
        "time_limit": time_limit,
        "control_timestep": control_timestep,
        "flat_observation": flat_observation,
    }
    # The effect on the built-in tasks is measured, and stated in the docs.
    with warnings.catch_warnings(
        action=None if name in _own else "ignore", category=SingleContactWarning
    ):
        env = Env(task, **settings)  # type: ignore[arg-type]
    if name in _own:
        compiled_task(env).named = name
        if not isinstance(entry.original, Task):  # Another process may not know the id.
            made = Recipe(entry.make, (), task_arguments)
            compiled_task(env).recipe = Recipe(Env, (made,), settings)
        return env
    given = settings | {"contact_slots": contact_slots} | task_arguments
    compiled_task(env).recipe = Recipe(load, (name,), given)
    options: dict[str, object] = {
        "tuned": tuned,
        "time_limit": time_limit,
        "control_timestep": control_timestep,
        "flat_observation": flat_observation,
    }
    options |= {"pixels": dataclasses.asdict(pixels)} if pixels else {}
    options |= {"vary": vary} if vary else {}
    compiled_task(env).loaded_as = name, options | {"contact_slots": contact_slots} | task_arguments
    return env


def _entries() -> dict[str, Entry]:
    return _built_in() | _own


@functools.cache
def _built_in() -> dict[str, Entry]:
    domains: dict[str, Domain] = {
        prefix: importlib.import_module(f"mjxctrl.tasks.{path}").DOMAIN
        for prefix, path in _MODULES.items()
    }
    return {f"{prefix}/{name}": x.entry(name) for prefix, x in domains.items() for name in x.tasks}


def _find(name: str) -> Entry:
    if str(name) not in _entries():
        raise unknown("task", name, _entries())
    return _entries()[name]
