"""From what the user asks for, and what the folder holds, to a run's configuration."""

import dataclasses
import importlib.metadata
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp

from mjxctrl.agents import presets, runs
from mjxctrl.agents.interface import Interface
from mjxctrl.composer.env import Env
from mjxctrl.composer.wrappers import unwrap
from mjxctrl.errors import UsageError, check_count

_MOST_STEPS = 10**12
_MAY_CHANGE = ("steps", "versions")


def stored_config(folder: Path, resume: bool) -> runs.Config | None:
    """That of the run to resume, or None if the folder is free for a new one."""
    if (folder / runs.CONFIG).exists():
        if not resume:
            raise UsageError(f"{folder} holds a run. Resume it (--resume), or name a new folder.")
        return runs.read_config(folder)
    if folder.is_file() or any(not x.name.startswith(".") for x in folder.glob("*")):
        raise UsageError(f"{folder} holds something other than a run. Name a new or empty folder.")
    return None


def configure(
    env: Env,
    stored: runs.Config | None,
    agent: str | None,
    preset: str | None,
    settings: Mapping[str, Any],
    seed: int | None,
    steps: int | None,
) -> runs.Config:
    """What is None is the stored run's, or else the default."""
    agent = (agent or (stored.agent if stored else presets.DEFAULT_AGENT)).lower()
    preset = preset or (stored.preset if stored else "default")
    seed = (stored.seed if stored else 0) if seed is None else seed
    if stored and (agent, preset) == (stored.agent, stored.preset):
        settings = stored.settings | dict(settings)
    interface = Interface.of(env)
    inner, wrappers = unwrap(env) if interface.pixels else (env, {})
    repeat = wrappers.get("action_repeat", 1)
    settings, budget = presets.choose(agent, preset, interface, settings, repeat)
    steps = (stored.steps if stored else budget) if steps is None else steps
    check_count("seed", seed, 0, 2**32 - 1)
    check_count("steps", steps, 1, _MOST_STEPS)
    task, options = vars(inner).get("_loaded_as", (None, {}))  # A wrapper has none of its own.
    config = runs.Config(
        task=task,
        task_options=options,
        backend=env.backend,
        precision=jnp.result_type(float).name,
        agent=agent,
        preset=preset,
        seed=int(seed),
        steps=int(steps),
        settings=settings,
        interface=interface,
        versions={x: importlib.metadata.version(x) for x in ("mjxctrl", "jax", "mujoco")},
        wrappers=wrappers,
    )
    if stored:
        _check_same(_as_stored(stored), _as_stored(config))
    return config


def _as_stored(config: runs.Config) -> dict[str, Any]:
    fields = json.loads(json.dumps(dataclasses.asdict(config)))
    settings, pixels = fields.pop("settings"), fields["task_options"].pop("pixels", {})
    wrappers = {"action_repeat": 1, "frames": None} | fields.pop("wrappers")
    # Causes come before their effects, since the first difference is the one reported.
    return {"pixels": bool(config.interface.pixels)} | pixels | wrappers | fields | settings


def _check_same(old: dict[str, Any], new: dict[str, Any]) -> None:
    for key in old:
        if key not in _MAY_CHANGE and old[key] != new.get(key):
            raise UsageError(
                f"The run to resume has {key} {old[key]!r}, not {new.get(key)!r}. Keep that, or "
                f"start a run in a new folder."
            )
