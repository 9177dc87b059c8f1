"""Opens a run of a built-in task, for `eval` and `view`."""

from pathlib import Path
from typing import Any

from mjxctrl import registry
from mjxctrl.composer.env import Env
from mjxctrl.composer.rollout import Policy
from mjxctrl.errors import UsageError


def open_run(folder: Path, backend: str | None) -> tuple[str, Env, Policy]:
    """The task's name, its environment on `backend` or else on the run's own, and the policy."""
    from mjxctrl.agents import load_policy, runs

    config = runs.read_config(folder)
    if config.task is None:
        raise UsageError(
            f"{folder} was trained on an environment that is not a built-in task as it comes. "
            f"Use it from Python: mjxctrl.rollout(env, key, mjxctrl.agents.load_policy(folder))."
        )
    options: dict[str, Any] = config.task_options | {"backend": backend or config.backend}
    if options["backend"] != config.backend:
        options["tuned"] = True
    return config.task, registry.load(config.task, **options), load_policy(folder)
