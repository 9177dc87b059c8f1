"""What every task promises, on every backend."""

from collections import OrderedDict

import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl import testing
from tests.support import batched, every_task, flatten

SAME_START = ["locomotion/ant_run_corridor"]  # As in dm_control.
REPEATS_BY_CHANCE = {"locomotion/cmu_humanoid_tracking": 10}
"""Tracking starts at one of about 4,000 frames, so 192 starts are expected to have 5 repeats."""


@pytest.mark.parametrize(
    ("name", "backend"), [x for y in ("mujoco", "mjx", "kernel") for x in every_task(y, tag=None)]
)
def test_contract(name, backend):
    batch = batched(name, backend)
    actions = batch.actions(np.random.default_rng(0))
    _, mid = batch.step(batch.reset(seed=0)[0], actions)
    traces = batch.traces
    testing._check_contract(batch.env, lambda: batch.reset(seed=0), batch.step, steps=2, seed=0)
    assert isinstance(mid.observation, OrderedDict)
    assert mid.mid().all()
    assert (mid.discount == 1).all()

    # Every environment, and every episode of it, has a start of its own.
    starts = [batch.reset(seed=0)[0]]
    for _ in range(2):
        ended, _ = batch.step(starts[-1], np.full_like(actions, np.inf))
        starts.append(batch.step(ended, actions)[0])
    assert (repeats(*starts) > REPEATS_BY_CHANCE.get(name, 0)) == (name in SAME_START)
    assert batch.traces == traces


def repeats(*batches):
    def drawn(physics):
        return flatten(
            {"qpos": physics.data.qpos, "mocap": physics.data.mocap_pos} | physics._overrides
        )

    rows = [row.tobytes() for states in batches for row in drawn(states.physics)]
    return len(rows) - len(set(rows))


def test_humanoids_state_is_small():
    state, _ = jax.eval_shape(mjxctrl.load("humanoid/run").reset, jax.random.key(0))
    assert sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(state)) <= 16_000
