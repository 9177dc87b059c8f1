"""From what the user asks for, and what the folder holds, to a run's configuration."""

import dataclasses
import importlib.metadata
import math
import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp

from mjxctrl.agents.algorithms import presets
from mjxctrl.agents.interface import Interface
from mjxctrl.agents.storage import runs
from mjxctrl.agents.storage.identity import identify
from mjxctrl.composer.environment import Environment
from mjxctrl.errors import UsageError, check_count

_MOST_STEPS = 10**12
_MOST_NAMED = 3


def stored_config(folder: Path, resume: bool) -> runs.Config | None:
    """That of the run to resume, or None if the folder is free for a new one."""
    if (folder / runs.CONFIG).exists():
        if not resume:
            raise UsageError(f"{folder} holds a run. Resume it (--resume), or name a new folder.")
        return runs.read_config(folder)
    if folder.is_file() or any(not x.name.startswith(".") for x in folder.glob("*")):
        raise UsageError(f"{folder} holds something other than a run. Name a new or empty folder.")
    return None


def most_seconds(minutes: float | None) -> float:
    if minutes is None:
        return math.inf
    if not (isinstance(minutes, numbers.Real) and float(minutes) > 0):
        raise UsageError(f"minutes must be a number above 0; got {minutes!r}.")
    return 60 * float(minutes)


def configure(
    env: Environment,
    stored: runs.Config | None,
    agent: str | None,
    preset: str | None,
    settings: Mapping[str, Any],
    seed: int | None,
    steps: int | None,
) -> runs.Config:
    """What is None is the stored run's, or else the default."""
    agent = (agent or (stored.agent if stored else presets.default_agent(preset, settings))).lower()
    preset = preset or (stored.preset if stored else "default")
    seed = (stored.seed if stored else 0) if seed is None else seed
    if stored and (agent, preset) == (stored.agent, stored.preset):
        settings = stored.settings | dict(settings)
    interface, identity = Interface.of(env), identify(env)
    repeat = identity.wrappers.get("action_repeat", 1) if interface.pixels else 1
    check_count("steps", 1 if steps is None else steps, 1, _MOST_STEPS)
    settings, budget = presets.choose(agent, preset, interface, settings, repeat, steps)
    steps = (stored.steps if stored else budget) if steps is None else steps
    check_count("seed", seed, 0, 2**32 - 1)
    config = runs.Config(
        task=identity.task,
        task_options=identity.task_options,
        wrappers=identity.wrappers,
        environment=identity.rest,
        backend=env.backend,
        precision=jnp.result_type(float).name,
        agent=agent,
        preset=preset,
        seed=int(seed),
        steps=int(steps),
        settings=settings,
        interface=interface,
        versions={x: importlib.metadata.version(x) for x in ("mjxctrl", "jax", "mujoco")},
    )
    if stored:
        _check_same(stored, config)
    return config


def _check_same(stored: runs.Config, config: runs.Config) -> None:
    if stored.environment is None:  # Then the shapes are all that is known of it.
        unknown = {x: getattr(stored, x) for x in ("task", "task_options", "wrappers")}
        config = dataclasses.replace(config, environment=None, **unknown)
    if stored.environment and not stored.task_options:  # The user's code is compared, not its name.
        config = dataclasses.replace(config, task=stored.task)
    old, new = (x.choices | {"seed": x.seed} for x in (stored, config))
    # A setting that the run lacks is newer than the run.
    newer = config.settings.keys() - stored.settings.keys()
    differing = [x for x in old | new if x not in newer and _differs(old, new, x)]
    if differing:
        named = [f"{x} {_shown(old, x)}, not {_shown(new, x)}" for x in differing[:_MOST_NAMED]]
        raise UsageError(
            f"The run to resume has {'; '.join(named)}. Keep that, or start a run in a new folder."
        )


def _differs(old: dict[str, object], new: dict[str, object], key: str) -> bool:
    """1 and 1.0 are alike, and so are two NaNs."""
    return old.get(key, ...) != new.get(key, ...) and _shown(old, key) != _shown(new, key)


def _shown(choices: dict[str, object], key: str) -> str:
    return repr(choices[key]) if key in choices else "unset"
