import functools

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from tests.parity import oracle, staging
from tests.support import batched, moved_to, on_fast_backends, stack, take

NAMES = mjxctrl.names("suite")
STARTS, STEPS = 8, 3


@pytest.mark.parametrize(("name", "backend"), on_fast_backends(NAMES, ["hopper/hop"]))
def test_random_episodes_raise_no_flag_and_return_what_dm_controls_do(name, backend):
    """Random actions earn too little in some tasks to tell. The tests below make up for that."""
    ours, rng = batched(name, backend), np.random.default_rng(0)
    states, _ = ours.reset(seed=0)
    a = 0
    for _ in range(1000):
        states, timesteps = ours.step(states, ours.actions(rng))
        a += np.asarray(timesteps.reward, float)
    assert not states.status.any()
    b = their_returns(name, ours.count // 4)
    # Sparse rewards are rare events, which the smaller sample may lack: so, the pooled spread.
    standard_error = np.append(a, b).std() * np.sqrt(1 / len(a) + 1 / len(b))
    assert abs(a.mean() - b.mean()) <= 4 * standard_error + 1e-6


@functools.lru_cache(1)
def their_returns(name, count):
    theirs, rng = oracle.load(name), np.random.default_rng(1)

    def episode():
        theirs.reset()
        return sum(theirs.step(oracle.random_action(theirs, rng)).reward for _ in range(1000))

    return np.array([episode() for _ in range(count)])


@pytest.mark.parametrize("name", NAMES)
def test_returns_from_rewarding_starts_on_mujoco(name, float64):
    states, actions, expected = rewarding_starts(name)
    step = jax.vmap(batched(name, "mujoco").env.step)
    _, timesteps = jax.lax.scan(step, states, actions)
    np.testing.assert_allclose(timesteps.reward, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("name", "backend"), on_fast_backends(NAMES, ["hopper/hop"]))
def test_returns_from_rewarding_starts_on_a_fast_backend(name, backend):
    (states, actions, expected), ours = rewarding_starts(name), batched(name, backend)
    rows = np.resize(np.arange(STARTS), ours.count)
    states, returns = take(moved_to(ours.env, states), rows), 0
    for action in actions:
        states, timesteps = ours.step(states, action[rows])
        returns += np.asarray(timesteps.reward)[:STARTS]
    np.testing.assert_allclose(returns, expected.sum(0), rtol=1e-2, atol=1e-3)


@functools.lru_cache(1)
def rewarding_starts(name):
    """Our states on a climb to high reward, some actions, and dm_control's rewards for those."""
    theirs, ours, rng = oracle.load(name), batched(name, "mujoco").env, np.random.default_rng(0)
    theirs.reset()
    physics, rows = theirs.physics, []
    for qpos, qvel in climb(name, theirs, rng):
        with physics.reset_context():
            physics.data.qpos, physics.data.qvel = qpos, qvel
        with jax.enable_x64():
            state, _ = ours.from_mujoco(physics.model.ptr, physics.data.ptr)
        actions = [0.3 * oracle.random_action(theirs, rng) for _ in range(STEPS)]
        rewards = [theirs.step(x).reward for x in actions]
        rows.append((jax.device_get(state), np.array(actions), np.array(rewards)))
    states, actions, rewards = stack(rows)
    assert rewards.max() > 0.25, "Or a reward of zero would pass."
    assert np.ptp(rewards) > 0.01, "Or a constant reward would pass."
    return states, actions.swapaxes(0, 1), rewards.T


def climb(name, env, rng):
    """A random search for reward. Yields states whose rewards are spread from least to most."""
    physics, model = env.physics, env.physics.model.ptr

    def score(qpos, qvel):
        physics.data.qpos, physics.data.qvel = qpos, qvel
        physics.forward()
        is_deep = min(physics.data.contact.dist, default=0) < -0.01
        return -np.inf if is_deep else env.task.get_reward(physics), qpos, qvel

    def near(_, qpos, qvel):
        qpos, size = qpos.copy(), 10 ** rng.uniform(-2, 0.5)
        shift, kick = rng.normal(size=(2, model.nv)) * (rng.random((2, model.nv)) < 3 / model.nv)
        mujoco.mj_integratePos(model, qpos, shift, size)
        limited = model.jnt_qposadr[model.jnt_limited]
        qpos[limited] = np.clip(qpos[limited], *model.jnt_range[model.jnt_limited].T)
        return score(
            qpos, qvel + 3 * size * kick * (not model.opt.density)
        )  # Fluids would diverge.

    found = [score(physics.data.qpos.copy(), physics.data.qvel.copy())]
    staging.near_the_goal(name, physics)
    found.append(best := score(physics.data.qpos.copy(), physics.data.qvel.copy()))
    for _ in range(2000):
        found.append(trial := near(*best))
        if trial[0] >= best[0]:  # Where the reward is flat it wanders, but gathers no speed.
            trial = trial if trial[0] > best[0] + 1e-3 else score(trial[1], best[2])
            best = max(trial, best, key=lambda x: x[0])
        if best[0] > 0.5 and len(found) > 100:
            break
    by_reward = {x[0]: x for x in found if np.isfinite(x[0])}
    for level in np.linspace(min(by_reward), max(by_reward), STARTS):
        yield by_reward[min(by_reward, key=lambda x: abs(x - level))][1:]
