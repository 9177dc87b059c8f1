"""Runs that take moments, on a task with short episodes that end in both ways."""

import csv
import json

import numpy as np

from mjxctrl import agents
from mjxctrl.agents.storage import arrays, checkpoints
from tests.slider import slider

SEEN = {"z": np.array([0.3]), "goal": np.array(0.5)}
_SHARED = {"envs": 4, "unroll": 5}
_WIDTHS = {"policy_widths": [8], "critic_widths": [8]}
_REPLAY = _WIDTHS | {"updates": 2, "batch_size": 8, "replay_size": 256, "warmup_steps": 20}
SETTINGS = {
    "a3c": _SHARED | {"workers": 2, "widths": [8], "decay_steps": 1000},
    "ddpg": _SHARED | _REPLAY,
    "d4pg": _SHARED | _REPLAY | {"atoms": 5, "target_period": 3},
    "ppo": _SHARED | _WIDTHS | {"epochs": 2, "minibatches": 2},
    "sac": _SHARED | _REPLAY,
    "dsac": _SHARED | _REPLAY | {"policy_widths": [8, 8], "critic_widths": [8, 8], "bins": 16},
}
IN_FORMAT_1 = "a3c", "ddpg", "d4pg", "ppo", "sac"


def train(folder, agent="sac", env=None, settings=(), **options):
    options = {"steps": 40, "settings": SETTINGS[agent] | dict(settings)} | options
    return agents.train(env or slider(time_limit=0.6), folder, agent=agent, **options)


def flags(agent):
    return [
        f"--set={key}={json.dumps(value).replace(' ', '')}"
        for key, value in SETTINGS[agent].items()
    ]


def metrics(folder):
    with (folder / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


def saved(folder, item="training"):
    """Every array of the latest checkpoint."""
    with arrays.opened(checkpoints.latest(folder) / item) as stored:
        return {name: np.asarray(x) for name, x in stored.items()}
