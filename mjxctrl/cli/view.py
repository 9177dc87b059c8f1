"""`mjxctrl view`."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import typer

from mjxctrl import registry
from mjxctrl.adapters import view
from mjxctrl.cli import common, tasks
from mjxctrl.cli.trained import open_run
from mjxctrl.composer.environment import Environment
from mjxctrl.composer.rollout import random_action
from mjxctrl.errors import UsageError
from mjxctrl.physics.transforms.traces import use_cache

_POLICY_HELP = (
    "zero, random, or module:function, where the function maps an observation to an action."
)


def command(
    context: typer.Context,
    task: Annotated[str, typer.Argument(help="A task, file.py:name, or the folder of a run.")],
    policy: Annotated[str | None, typer.Option(help=_POLICY_HELP)] = None,
    seed: common.Seed = 0,
    backend: common.Backend = "mujoco",
    camera: common.Camera = None,
    own_task: common.OwnTask = None,
) -> None:
    """Watch a task or a trained policy in MuJoCo's viewer."""
    use_cache()
    chosen = common.chosen_backend(context)
    if task not in registry.names() and Path(task).is_dir():
        _, env, trained = open_run(Path(task), chosen if own_task else backend, own_task)
    elif own_task:
        raise UsageError(f"--task is for the folder of a run, and {task} is none. Leave it out.")
    else:
        env, trained = tasks.load(task, chosen, backend), None
    view(
        env,
        _policy(policy, env, seed) if policy else trained,
        seed=seed,
        camera=common.parse_camera(camera),
    )


def _policy(name: str, env: Environment, seed: int) -> Callable[[Any], Any] | None:
    if name == "zero":
        return None
    if name == "random":
        rng, spec = np.random.default_rng(seed), env.action_spec()
        return lambda _: random_action(spec, jax.random.key(rng.integers(2**31)))
    sys.path.append(".")
    try:
        function = pkgutil.resolve_name(name)
    except (ValueError, ImportError, AttributeError) as error:
        raise UsageError(
            f"Cannot load the policy {name!r} ({error}). Give {_POLICY_HELP}"
        ) from None
    if not callable(function):
        raise UsageError(f"The policy {name!r} is not a function. Give {_POLICY_HELP}")
    return function
