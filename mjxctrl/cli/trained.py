"""Makes the environment of a run, for `train`, `eval`, `export` and `view`."""

import numbers
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mjxctrl import registry
from mjxctrl.cli import tasks
from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.composer.rollout import Policy
from mjxctrl.composer.wrappers import unwrap, wrap
from mjxctrl.errors import UsageError

if TYPE_CHECKING:  # The agents take seconds to import.
    from mjxctrl.agents.storage.runs import Config


def make_env(task: str, options: dict[str, Any], wrappers: dict[str, int]) -> Environment:
    """Takes the options and the wrappers in the form that a run stores."""
    if "pixels" in options:
        options = options | {"pixels": Pixels(**options["pixels"])}
    if tasks.is_reference(task):
        given = {name: x for name, x in options.items() if name != "backend"}
        return wrap(tasks.load(task, options["backend"], **given), **wrappers)
    for name, default in registry.task_defaults(task).items():
        if isinstance(default, numbers.Real) and not isinstance(
            options.get(name), numbers.Real | None
        ):
            raise UsageError(
                f"The run's config.json has {name} {options[name]!r}, and {task} takes one like "
                f"{default!r}. Correct it, or restore it from a copy."
            )
    return wrap(registry.load(task, **options), **wrappers)


def open_run(
    folder: Path, backend: str | None, own_task: str | None = None, renderer: str | None = None
) -> tuple[str, Environment, Policy]:
    """The task's name, its environment on `backend` or else on the run's own, and the policy.

    Nothing in the folder makes us import code: a user's task is only the one that `own_task` names.
    """
    from mjxctrl.agents import load_policy
    from mjxctrl.agents.storage import runs

    config = runs.read_config(folder)
    if own_task:
        return own_task, _own_env(own_task, config, backend, renderer), load_policy(folder)
    if config.task is None or config.environment != {} or tasks.is_reference(config.task):
        raise UsageError(
            f"{folder} was trained on {config.title}, in an environment that is not a built-in "
            f"task as it comes. Say where its code is, with --task file.py:name."
        )
    options: dict[str, Any] = config.task_options | {"backend": backend or config.backend}
    if options["backend"] != config.backend:
        options["tuned"] = True
    if renderer is not None:
        if "pixels" not in options:
            raise UsageError(f"{folder} was not trained from pixels. Leave out --renderer.")
        options["pixels"] = options["pixels"] | {"renderer": renderer}
    return config.task, make_env(config.task, options, config.wrappers), load_policy(folder)


def _own_env(name: str, config: "Config", backend: str | None, renderer: str | None) -> Environment:
    """With the pixels and the wrappers that the command line added for training, if it did."""
    from mjxctrl.agents.interface import Interface

    env = tasks.load(name, backend, config.backend)
    pixels = compiled_task(env).observer.pixels
    if config.interface.pixels and (renderer or not pixels):
        prefix = "env.pixels."
        stored = {
            x.removeprefix(prefix): y
            for x, y in (config.environment or {}).items()
            if x.startswith(prefix)
        }
        pixels = Pixels(**stored | ({"renderer": renderer} if renderer else {}))  # type: ignore[arg-type]
        env = tasks.load(name, backend, config.backend, pixels=pixels)
    elif renderer:
        raise UsageError("That run was not trained from pixels. Leave out --renderer.")
    env = env if unwrap(env)[1] else wrap(env, **config.wrappers)
    if Interface.of(env) != config.interface:
        raise UsageError(
            f"{name} has other observations or actions than the run, which was trained on "
            f"{config.title}. Name that task."
        )
    return env
