"""Makes the environment of a run of a built-in task, for `train`, `eval` and `view`."""

import numbers
from pathlib import Path
from typing import Any

from mjxctrl import registry
from mjxctrl.composer.environment import Environment
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.composer.rollout import Policy
from mjxctrl.composer.wrappers import wrap
from mjxctrl.errors import UsageError


def make_env(task: str, options: dict[str, Any], wrappers: dict[str, int]) -> Environment:
    """Takes the options and the wrappers in the form that a run stores."""
    if "pixels" in options:
        options = options | {"pixels": Pixels(**options["pixels"])}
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
    folder: Path, backend: str | None, renderer: str | None = None
) -> tuple[str, Environment, Policy]:
    """The task's name, its environment on `backend` or else on the run's own, and the policy."""
    from mjxctrl.agents import load_policy
    from mjxctrl.agents.storage import runs

    config = runs.read_config(folder)
    if config.task is None or config.environment != {}:
        raise UsageError(
            f"{folder} was trained on an environment that is not a built-in task as it comes. "
            f"Use it from Python: mjxctrl.rollout(env, key, mjxctrl.agents.load_policy(folder))."
        )
    options: dict[str, Any] = config.task_options | {"backend": backend or config.backend}
    if options["backend"] != config.backend:
        options["tuned"] = True
    if renderer is not None:
        if "pixels" not in options:
            raise UsageError(f"{folder} was not trained from pixels. Leave out --renderer.")
        options["pixels"] = options["pixels"] | {"renderer": renderer}
    return config.task, make_env(config.task, options, config.wrappers), load_policy(folder)
