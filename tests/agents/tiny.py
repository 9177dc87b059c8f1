"""Runs that take moments, on a task with short episodes that end in both ways."""

import json

import jax
import numpy as np
import orbax.checkpoint as ocp

from mjxctrl import agents
from mjxctrl.agents import checkpoints
from tests.slider import slider

_SHARED = {"envs": 4, "unroll": 5}
_WIDTHS = {"policy_widths": [8], "critic_widths": [8]}
_REPLAY = _WIDTHS | {"updates": 2, "batch_size": 8, "replay_size": 256, "warmup_steps": 20}
SETTINGS = {
    "a3c": _SHARED | {"workers": 2, "widths": [8], "decay_steps": 1000},
    "ddpg": _SHARED | _REPLAY,
    "d4pg": _SHARED | _REPLAY | {"atoms": 5, "target_period": 3},
    "ppo": _SHARED | _WIDTHS | {"epochs": 2, "minibatches": 2},
    "sac": _SHARED | _REPLAY,
}


def train(folder, agent="sac", env=None, settings=(), **options):
    options = {"steps": 40, "settings": SETTINGS[agent] | dict(settings)} | options
    return agents.train(env or slider(time_limit=0.6), folder, agent=agent, **options)


def flags(agent):
    return [
        f"--set={key}={json.dumps(value).replace(' ', '')}"
        for key, value in SETTINGS[agent].items()
    ]


def saved(folder, item="training"):
    """Every array of the latest checkpoint, read with orbax alone."""
    path, reader = checkpoints.latest(folder) / item, ocp.PyTreeCheckpointer()
    stored = reader.metadata(path).item_metadata.tree
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), stored)
    return reader.restore(path, restore_args=as_numpy)
