"""What every task promises, on every backend."""

from collections import OrderedDict

import jax
import numpy as np
import pytest

import mjxctrl
from tests.support import assert_same, batched, every_task, flatten, take


@pytest.mark.parametrize(("name", "backend"), every_task("mujoco") + every_task("mjx"))
def test_contract(name, backend):
    batch, rng = batched(name, backend), np.random.default_rng(0)
    env, actions = batch.env, batch.actions(rng)

    states, first = batch.reset(seed=0)
    assert first.first().all()
    assert_same((states, first), batch.reset(seed=0))
    assert all_distinct(states)

    states, mid = batch.step(states, actions)
    traces = batch.traces
    assert mid.mid().all()
    assert (mid.discount == 1).all()
    assert not states.status.any()
    assert_same((states, mid), batch.step(batch.reset(seed=0)[0], actions))
    for timestep in (first, mid):
        assert isinstance(timestep.observation, OrderedDict)
        assert list(timestep.observation) == list(env.observation_spec())
        for key, spec in env.observation_spec().items():
            spec.validate(np.asarray(timestep.observation[key])[0])
    going_on, next_mid = batch.step(states, actions)

    # A NaN action ends its own episode and no other.
    poisoned = actions.copy()
    poisoned[3, 0] = np.nan
    failed, last = batch.step(states, poisoned)
    others = np.arange(batch.count) != 3
    assert_same(take((failed, last), others), take((going_on, next_mid), others))
    assert failed.status[3] == mjxctrl.Status.BAD_ACTION
    assert (last.last()[3], last.reward[3], last.discount[3]) == (True, 0, 0)
    assert np.isfinite(flatten(last.observation)).all()

    # The step after LAST ignores its action, clears the flags and draws a new start.
    restarted, timestep = batch.step(failed, poisoned)
    np.testing.assert_array_equal(timestep.first(), ~others)
    assert not restarted.status.any()
    starts = [batch.reset(seed=0)[0]]
    for _ in range(2):
        ended, _ = batch.step(starts[-1], np.full_like(actions, np.inf))
        starts.append(batch.step(ended, actions)[0])
    assert all_distinct(*starts)

    # A time limit keeps the final observation, and discount 1.
    if env.episode_length:
        late = states.replace(steps=states.steps * 0 + env.episode_length - 1)
        ended, last = batch.step(late, actions)
        assert last.last().all()
        assert_same(last._replace(step_type=next_mid.step_type), next_mid)
        assert batch.step(ended, actions)[1].first().all()
    assert batch.traces == traces


def all_distinct(*batches):
    qpos = np.vstack([states.physics.data.qpos for states in batches])
    return len(np.unique(qpos, axis=0)) == len(qpos)


def test_humanoids_state_is_small():
    state, _ = jax.eval_shape(mjxctrl.load("humanoid/run").reset, jax.random.key(0))
    assert sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(state)) <= 16_000
