"""Returns, replay and normalisation, against plain Python."""

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mjxctrl.agents import devices
from mjxctrl.agents.algorithms.experience import Steps, advantages, transitions
from mjxctrl.agents.algorithms.replay import Replay
from mjxctrl.agents.networks.normalizer import Normalizer

SEEDS = st.integers(0, 2**32 - 1)


def episodes(rng, length):
    """Steps whose observation is their time. Episodes end by a time limit or by termination."""
    last = rng.random(length) < 0.3
    last[1:] &= ~last[:-1]
    discount = np.where(last, rng.integers(0, 2, length), 1.0)
    time = np.arange(float(length))[:, None]
    return Steps(time, -time, rng.normal(size=length), discount, last)


def n_step_return(steps, start, end, discount):
    """Its rewards, the weight of the value that it bootstraps from, and where that is."""
    end = next((t for t in range(start + 1, end) if steps.last[t]), end)
    rewards = sum(discount**k * r for k, r in enumerate(steps.reward[start + 1 : end + 1]))
    return rewards, discount ** (end - start) * steps.discount[end], end


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    time, last = np.arange(4.0)[:, None], np.array([False, False, True, False])
    for final_discount, weight in [(1, 0.25), (0, 0)]:
        steps = Steps(
            time, time, np.array([9.0, 1, 2, 7]), np.array([1, 1, final_discount, 1]), last
        )
        made = transitions(steps, 0.5)
        assert (made.reward, made.discount, made.next_observation[0]) == (2, weight, 2)


@given(SEEDS, st.integers(1, 5))
def test_n_step_returns(seed, span):
    steps = episodes(np.random.default_rng(seed), span + 1)
    steps.last[0], steps.discount[0] = False, 1
    made = transitions(steps, 0.9)
    actual = made.reward, made.discount, made.next_observation[0]
    np.testing.assert_allclose(actual, n_step_return(steps, 0, span, 0.9), atol=1e-5)


@given(SEEDS, st.sampled_from([0, 0.7, 1]))
def test_advantages_are_a_mix_of_n_step_returns(seed, decay):
    rng = np.random.default_rng(seed)
    steps, values = episodes(rng, 9), rng.normal(size=9)
    expected = np.zeros(8)
    for t in np.flatnonzero(~steps.last[:-1]):
        for end in range(t + 1, 9):
            rewards, weight, reached = n_step_return(steps, t, end, 0.9)
            share = decay ** (end - t - 1) * (1 - decay if end < 8 else 1)
            expected[t] += share * (rewards + weight * values[reached] - values[t])
    actual = jax.jit(advantages)(steps, values, 0.9, decay)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def filled(times, envs=3, span=2):
    """Each observation is (time, environment), and every seventh step is LAST."""
    where = np.stack(np.meshgrid(np.arange(times), np.arange(envs), indexing="ij"), -1) * 1.0
    steps = Steps(where, where, where[..., 0], where[..., 0], where.sum(-1) % 7 == 0)
    replay, add = Replay.empty(steps, 64), jax.jit(Replay.add, static_argnums=3)
    for time in range(0, times, 10):
        replay = add(replay, jax.tree.map(lambda x, t=time: x[t : t + 10], steps), time, span)
    return replay


@given(st.sampled_from([10, 60, 70, 200]))
def test_a_replay_gives_every_whole_window_that_it_holds_and_no_other(times):
    seen = filled(times).sample(jax.random.key(0), (5000,), 2).windows.observation
    assert (np.diff(seen, axis=0) == [1, 0]).all()
    expected = {
        (time, env)
        for time in range(max(times - 64, 0), times - 2)
        for env in range(3)
        if (time + env) % 7
    }
    assert set(map(tuple, seen[0].tolist())) == expected


def test_sampling_follows_the_priorities_and_new_steps_get_the_highest():
    replay = filled(60)
    sample = replay.sample(jax.random.key(0), (5000,), 2)
    replay = replay.reprioritize(sample, 1 + 2.0 * sample.windows.observation[0, :, 1])
    drawn = replay.sample(jax.random.key(1), (50_000,), 2).windows.observation[0, :, 1]
    expected = replay.priorities.sum(0) / replay.priorities.sum()
    np.testing.assert_allclose(expected, np.array([1, 3, 5]) / 9, atol=0.01)
    np.testing.assert_allclose(np.bincount(drawn.astype(int)) / 50_000, expected, atol=0.01)
    new = jax.tree.map(lambda x: jnp.zeros_like(x[:3]), replay.steps)
    np.testing.assert_array_equal(replay.add(new, 60, 2).priorities[60:63, 0], [5, 0, 0])


@given(SEEDS)
def test_the_normalizer_pools_batches_and_devices(seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(3, 2, 5, 4)) + 10 * rng.normal(size=(3, 2, 1, 4))
    normalizer = Normalizer.identity(4)
    np.testing.assert_allclose(normalizer(data), data, rtol=1e-6)
    for batch in data:
        normalizer = jax.vmap(normalizer.update, out_axes=None, axis_name=devices.AXIS)(batch)
    rows = data.reshape(-1, 4)
    np.testing.assert_allclose(normalizer(rows), (rows - rows.mean(0)) / rows.std(0), atol=1e-3)
