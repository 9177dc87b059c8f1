"""DSAC's losses against NumPy, its range of values, and its noise."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mjxctrl.agents import devices
from mjxctrl.agents.algorithms.dsac import DSAC
from mjxctrl.agents.algorithms.experience import Steps, at
from tests.agents.test_losses import KEY, SIZES, assert_losses, on_one_device, sample, scrambled

AGENT = DSAC(**SIZES, policy_widths=(5, 3), critic_widths=(6, 4), bins=26)
EDGES = np.linspace(-0.15, 1.15, 27)
CENTRES = EDGES[:-1] + 0.025
pytestmark = pytest.mark.usefixtures("float64")


def network(weights, *inputs):
    def dense(name, x):
        return x @ weights["params"][name]["kernel"] + weights["params"][name]["bias"]

    def norm(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6)

    x = dense("input", np.concatenate(inputs, -1))
    units = np.maximum(dense("hidden0", norm(x)), 0) ** 2
    return dense("output", norm(x + dense("residual0", units)))


def test_losses(monkeypatch):
    noise, (batch, importance) = np.random.default_rng(2).normal(size=(4, 2)), sample()
    agent = dataclasses.replace(AGENT, decay_steps=4000, final_noise=0.2)  # 100 updates.
    before = scrambled(agent)._replace(least_return=-4.0, most_return=6.0, updates=25)
    monkeypatch.setattr(jax.random, "normal", lambda _, shape: noise[: shape[0]])
    after, losses, errors = on_one_device(agent.update, before, batch, importance, KEY)
    seen, taken, reward, discount, reached = batch

    def value_and_log_prob(critic, observation):
        mean, unbounded = np.split(network(before.policy.weights, observation), 2, -1)
        scale = np.exp(-5 + 6 * special.expit(unbounded + 1.5))
        x = mean + scale * noise[: len(mean)]
        density = stats.norm.pdf(x, mean, scale) / (1 - np.tanh(x) ** 2)
        action = np.tanh(mean + 0.8 * scale * noise[: len(mean)])
        chances = special.softmax(network(critic, observation, action), -1)
        return chances @ CENTRES, np.log(density.prod(1))

    onward = -4 + 10 * value_and_log_prob(before.target_critic, reached)[0]
    target = (reward + discount * onward + 4) / 10
    chances = np.diff(stats.norm.cdf(EDGES, target[:, None], 0.75 * 0.05))
    predicted = special.log_softmax(network(before.critic.weights, seen, taken), -1)
    value, log_prob = value_and_log_prob(before.critic.weights, seen[::2])
    assert_losses(
        losses,
        critic_loss=-np.mean(importance * (chances * predicted).sum(1)),
        policy_loss=np.mean(np.exp(before.log_temperature.weights) * log_prob - value),
        entropy=-log_prob.mean(),
    )
    np.testing.assert_allclose(errors, abs(np.exp(predicted) @ CENTRES - target) + 1e-3, atol=1e-5)
    assert after.updates == 26
    has_cooled = after.log_temperature.weights < before.log_temperature.weights
    assert has_cooled == (-log_prob.mean() > -1)
    jax.tree.map(
        lambda new, old, x: np.testing.assert_allclose(new, 0.98 * old + 0.02 * x),
        after.target_critic, before.target_critic, after.critic.weights,
    )  # fmt: skip


@given(st.floats(-1e6, 1e6) | st.floats(0, 1))
def test_a_target_is_a_distribution_whose_mean_is_the_value(value):
    (chances,) = np.asarray(AGENT._spread(np.array([value])))
    assert chances.min() >= -1e-15
    assert chances.sum() == pytest.approx(1)
    if 0 <= value <= 1:
        assert chances @ CENTRES == pytest.approx(value, abs=1e-5)


def test_the_range_is_that_of_each_episodes_discounted_rewards_across_iterations():
    agent = dataclasses.replace(AGENT, envs=1, unroll=2, discount=0.5, replay_size=64, updates=1)
    reward, last = np.array([[0.0, 4, 4, 8, 0, -2, -2]]).T, np.arange(7)[:, None] == 3
    steps = Steps(np.zeros((7, 1, 3)), np.zeros((7, 1, 2)), reward, np.ones((7, 1)), last)

    def ranges():
        def learn(carry, time):
            unroll = at(jax.tree.map(jax.numpy.asarray, steps), time + np.arange(3))
            learner, replay, _ = agent.learn(*carry, unroll, agent.new_normalizer(), time, KEY)
            return (learner, replay), (learner.least_return, learner.most_return)

        start = agent.start(KEY), agent.empty_replay(at(steps, slice(1)))
        return jax.lax.scan(learn, start, np.array([0, 2, 4]))[1]

    np.testing.assert_array_equal(on_one_device(ranges), [[0, 0, -3], [6, 11, 11]])


def test_the_noise_has_unit_variance_and_lasts_longer_in_later_environments():
    learner = AGENT.start(KEY)

    def explore(noise, key):
        _, noise = AGENT.explore(learner, np.zeros((3, 3)), noise, key)
        return noise, noise

    def draw(_):
        return jax.lax.scan(explore, np.zeros((3, 2)), jax.random.split(KEY, 40_000))[1]

    (noise,) = np.asarray(jax.vmap(draw, axis_name=devices.AXIS)(np.zeros(1)))
    np.testing.assert_allclose(noise.var((0, 2)), 1, atol=0.05)
    correlations = (noise[1:] * noise[:-1]).mean((0, 2)) / noise.var((0, 2))
    np.testing.assert_allclose(correlations, [0, 1 - 1 / 4, 1 - 1 / 16], atol=0.01)


@pytest.mark.parametrize(("updates", "share"), [(0, 1), (50, 0.6), (500, 0.2)])
def test_the_noise_of_exploration_falls_to_its_final_share(updates, share):
    seen, learner = np.zeros((3, 3)), AGENT.start(KEY)._replace(updates=updates)

    def explore(agent):
        act = jax.vmap(agent.explore, (None, None, 0, None), axis_name=devices.AXIS)
        return act(learner, seen, np.zeros((1, 3, 2)), KEY)[0]

    steady = explore(AGENT)
    falling = explore(dataclasses.replace(AGENT, decay_steps=4000, final_noise=0.2))
    np.testing.assert_allclose(np.arctanh(falling), share * np.arctanh(steady))
