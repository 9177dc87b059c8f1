"""Each agent's losses, against the papers' formulas in NumPy."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mjxctrl.agents import devices
from mjxctrl.agents.algorithms import a3c, d4pg, ddpg, ppo, sac
from mjxctrl.agents.algorithms.experience import Steps, Transitions
from mjxctrl.agents.networks.normalizer import Normalizer

SIZES, KEY = {"observation_size": 3, "action_size": 2}, jax.random.key(0)
SMALL = SIZES | {"policy_widths": (5,), "critic_widths": (6,)}
pytestmark = pytest.mark.usefixtures("float64")


def on_one_device(function, *arguments):
    once = jax.vmap(
        lambda: function(*arguments), out_axes=None, axis_name=devices.AXIS, axis_size=1
    )
    return jax.jit(once)()


def scrambled(agent):
    """A learner with large weights, whose targets and copies differ from them."""
    rng = np.random.default_rng(0)

    def scramble(path, x):
        is_weight = "moments" not in str(path) and x.dtype == float
        return 0.5 * rng.normal(size=x.shape) if is_weight else x

    return jax.tree.map_with_path(scramble, agent.start(KEY))


def network(weights, *inputs):
    hidden, output = weights["params"]["hidden0"], weights["params"]["output"]
    x = np.maximum(np.concatenate(inputs, -1) @ hidden["kernel"] + hidden["bias"], 0)
    return x @ output["kernel"] + output["bias"]


def sample():
    rng = np.random.default_rng(1)
    seen, taken, reached = (rng.normal(size=(4, n)) for n in (3, 2, 3))
    batch = Transitions(seen, taken, rng.normal(size=4), np.array([0.9, 0, 0.81, 0.9]), reached)
    return batch, rng.random(4)


def assert_losses(actual, **expected):
    assert {key: float(actual[key]) for key in expected} == pytest.approx(expected, rel=1e-9)


def test_ddpg():
    agent = ddpg.DDPG(**SMALL, layer_norm=False, target_rate=0.25)
    before, (batch, importance) = scrambled(agent), sample()
    after, losses, _ = on_one_device(agent.update, before, batch, importance, KEY)
    seen, taken, reward, discount, reached = batch
    onward = network(before.target_critic, reached, np.tanh(network(before.target_policy, reached)))
    errors = reward + discount * onward[:, 0] - network(before.critic.weights, seen, taken)[:, 0]
    own = np.tanh(network(before.policy.weights, seen))
    assert_losses(
        losses,
        critic_loss=np.mean(importance * errors**2) / 2,
        policy_loss=-network(before.critic.weights, seen, own).mean(),
    )
    jax.tree.map(
        lambda new, old, x: np.testing.assert_allclose(new, 0.75 * old + 0.25 * x),
        after.target_critic, before.target_critic, after.critic.weights,
    )  # fmt: skip


def projected(values, chances, atoms):
    """Equation 7 of Bellemare et al. 2017."""
    distances = np.abs(np.clip(values, atoms[0], atoms[-1])[..., None] - atoms)
    return np.einsum("bj,bji->bi", chances, np.clip(1 - distances / (atoms[1] - atoms[0]), 0, 1))


def test_a_projection_worked_by_hand():
    values, chances = np.array([[-7, 0, 0.5, 4, 9]]), np.array([[0.1, 0.2, 0.4, 0.25, 0.05]])
    actual = d4pg.project(values, chances, np.array([-2.0, 0, 2, 4]))
    np.testing.assert_allclose(actual, [[0.1, 0.5, 0.1, 0.3]])


@given(st.integers(0, 2**32 - 1))
def test_projections(seed):
    rng, atoms = np.random.default_rng(seed), np.linspace(-3, 5, 9)
    values, chances = rng.normal(0, 4, (6, 7)).round(seed % 3), rng.dirichlet(np.ones(7), 6)
    actual = jax.jit(d4pg.project)(values, chances, atoms)
    np.testing.assert_allclose(actual, projected(values, chances, atoms), atol=1e-6)


def test_d4pg():
    options = {"atoms": 7, "least_value": -3, "most_value": 3, "target_period": 2}
    agent, atoms = d4pg.D4PG(**SMALL, layer_norm=False, **options), np.arange(-3.0, 4)
    before, (batch, importance) = scrambled(agent), sample()
    after, losses, priorities = on_one_device(agent.update, before, batch, importance, KEY)
    seen, taken, reward, discount, reached = batch

    def chances(critic, *inputs):
        return special.softmax(network(critic, *inputs), -1)

    onward = chances(before.target_critic, reached, np.tanh(network(before.target_policy, reached)))
    target = projected(reward[:, None] + discount[:, None] * atoms, onward, atoms)
    divergences = stats.entropy(target, chances(before.critic.weights, seen, taken), axis=1)
    own = chances(before.critic.weights, seen, np.tanh(network(before.policy.weights, seen)))
    assert_losses(
        losses, critic_loss=np.mean(importance * divergences), policy_loss=-(own @ atoms).mean()
    )
    np.testing.assert_allclose(priorities, divergences)
    jax.tree.map(np.testing.assert_array_equal, after.target_critic, before.target_critic)
    later = on_one_device(agent.update, after, batch, importance, KEY)[0]
    jax.tree.map(np.testing.assert_array_equal, later.target_critic, later.critic.weights)


def test_sac(monkeypatch):
    agent, noise = sac.SAC(**SMALL, layer_norm=False), np.random.default_rng(2).normal(size=(4, 2))
    before, (batch, importance) = scrambled(agent), sample()
    monkeypatch.setattr(jax.random, "normal", lambda *_: noise)
    after, losses, _ = on_one_device(agent.update, before, batch, importance, KEY)
    (seen, taken, reward, discount, reached), alpha = batch, np.exp(before.log_temperature.weights)

    def soft_value(critics, observation):
        mean, log_scale = np.split(network(before.policy.weights, observation), 2, -1)
        x = mean + np.exp(log_scale) * noise
        density = stats.norm.pdf(x, mean, np.exp(log_scale)) / (1 - np.tanh(x) ** 2)
        value = np.min([network(critic, observation, np.tanh(x))[:, 0] for critic in critics], 0)
        return value - alpha * np.log(density.prod(1)), -np.log(density.prod(1)).mean()

    target = reward + discount * soft_value(before.target_critics, reached)[0]
    errors = [network(critic, seen, taken)[:, 0] - target for critic in before.critics.weights]
    value, entropy = soft_value(before.critics.weights, seen)
    assert_losses(
        losses,
        critic_loss=np.mean(importance * np.square(errors)),
        policy_loss=-value.mean(),
        entropy=entropy,
    )
    assert (after.log_temperature.weights < before.log_temperature.weights) == (entropy > -2)


def test_ppo_clips_and_ignores_the_step_after_last():
    agent, ((seen, taken, *_), _) = ppo.PPO(**SMALL, entropy_weight=0.1), sample()
    before = scrambled(agent)
    mean, scale = (
        np.tanh(network(before.policy.weights["mean"], seen)),
        np.exp(before.policy.weights["log_scale"]),
    )
    ratios, usable = np.array([1.5, 0.5, 1.1, 3]), np.array([True, True, True, False])
    old = stats.norm.logpdf(taken, mean, scale).sum(1) - np.log(ratios)
    batch = ppo.Batch(seen, taken, old, np.array([6.0, 0, 0, 99]), np.arange(4.0), usable)
    _, losses = on_one_device(agent.update, before, batch)
    # Standardised, the advantages are (2, -1, -1) / √2, and the first two ratios are clipped.
    gain, entropy = (1.2 * 2 - 0.8 - 1.1) / np.sqrt(2) / 3, stats.norm.entropy(0, scale).sum()
    errors = network(before.critic.weights, seen)[:3, 0] - [0, 1, 2]
    assert_losses(losses, policy_loss=-gain - 0.1 * entropy, critic_loss=np.mean(errors**2) / 2)


def unroll(envs):
    """A time limit at time 1, and so FIRST at time 2."""
    rng, last = np.random.default_rng(3), np.arange(4)[:, None] == np.ones(envs)
    seen, taken = rng.normal(size=(4, envs, 3)), rng.normal(size=(4, envs, 2))
    return Steps(seen, taken, rng.normal(size=(4, envs)), np.ones((4, envs)), last)


def test_a3c():
    agent = a3c.A3C(
        **SIZES, widths=(5,), unroll=3, discount=0.5, reward_scale=2, entropy_weight=0.1
    )
    weights, steps = scrambled(agent).policy.weights, unroll(1)
    total, losses = agent.loss(weights, steps)
    outputs, used = network(weights, steps.observation[:, 0]), np.array([0, 2])
    gains = 2 * steps.reward[used + 1, 0] + 0.5 * outputs[used + 1, 4] - outputs[used, 4]
    policy = stats.norm(np.tanh(outputs[used, :2]), 0.01 + 2 * special.expit(outputs[used, 2:4]))
    terms = {
        "policy_loss": -np.mean(policy.logpdf(steps.action[used, 0]).sum(1) * gains),
        "critic_loss": np.mean(gains**2) / 2,
        "entropy": policy.entropy().sum(1).mean(),
    }
    assert_losses(losses, **terms)
    assert total == pytest.approx(3 * np.dot([1, 1, -0.1], list(terms.values())))


def test_a3cs_workers_apply_stale_gradients_in_turn():
    rates = {"learning_rate": 1 / 64, "final_learning_rate": 0, "decay_steps": 12}  # 4 updates.
    agent = a3c.A3C(**SIZES, **rates, widths=(5,), envs=3, workers=3, unroll=3, epsilon=0.1)
    before, steps = scrambled(agent), unroll(3)
    after, *_ = on_one_device(agent.learn, before, (), steps, Normalizer.identity(3), 0, KEY)

    def bias(weights):
        return weights["params"]["output"]["bias"]

    shared, squares, slope = (
        bias(before.policy.weights),
        0,
        jax.jit(jax.grad(agent.loss, has_aux=True)),
    )
    for i in range(3):
        own = jax.tree.map(lambda x, i=i: x[i], before.copies)
        gradient = bias(slope(own, jax.tree.map(lambda x, i=i: x[:, i : i + 1], steps))[0])
        squares = 0.99 * squares + 0.01 * gradient**2
        shared = shared - (1 - i / 4) / 64 * gradient / np.sqrt(squares + 0.1)
        np.testing.assert_allclose(bias(after.copies)[i], shared, rtol=1e-9)
    np.testing.assert_allclose(bias(after.policy.weights), shared, rtol=1e-9)
