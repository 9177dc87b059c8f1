"""`mjxctrl view`."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Annotated, Any

import jax
import numpy as np
import typer

from mjxctrl import registry
from mjxctrl.adapters import view
from mjxctrl.cli import common
from mjxctrl.composer.env import Env
from mjxctrl.composer.rollout import random_action
from mjxctrl.errors import UsageError

_POLICY_HELP = (
    "zero, random, or module:function, where the function maps an observation to an action."
)


def command(
    task: common.TaskId,
    policy: Annotated[str, typer.Option(help=_POLICY_HELP)] = "zero",
    seed: common.Seed = 0,
    backend: common.Backend = "mujoco",
    camera: common.Camera = None,
) -> None:
    """Watch a task in MuJoCo's viewer: space pauses, right steps, backspace resets."""
    common.cache_compilations()
    env = registry.load(task, backend=backend)
    view(env, _policy(policy, env, seed), seed=seed, camera=common.parse_camera(camera))


def _policy(name: str, env: Env, seed: int) -> Callable[[Any], Any] | None:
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
