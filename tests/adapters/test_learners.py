"""Stable-Baselines3 and Brax. `make test` installs both, and the sweep neither."""

import runpy

import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl import adapters
from tests.slider import KEY, slider
from tests.test_package import ROOT


def test_sb3_gets_what_its_own_vector_of_monitors_would_give():
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

    env = slider(time_limit=0.3)
    options = {"render_mode": "rgb_array", "height": 8, "width": 8}
    ours = adapters.to_sb3(env, 2, **options)
    theirs = DummyVecEnv([lambda: Monitor(adapters.to_gymnasium(env, **options))] * 2)
    assert isinstance(ours, VecEnv)
    assert ours.get_attr("action_space", 1) == theirs.get_attr("action_space", 1)
    assert ours.seed(3) == theirs.seed(3)
    np.testing.assert_allclose(ours.reset(), theirs.reset(), rtol=1e-6)
    endings = set()
    for _ in range(7):  # The first runs into the time limit, and the second ends itself.
        a, b = (x.step(np.float32([[0.1], [2]])) for x in (ours, theirs))
        for info in (*a[3], *b[3]):
            info.get("episode", {}).pop("t", None)
        assert jax.tree.structure(a) == jax.tree.structure(b)
        jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-6), a, b)
        assert (a[1].dtype, a[2].dtype) == (b[1].dtype, b[2].dtype)
        endings |= {x["TimeLimit.truncated"] for x in a[3] if "terminal_observation" in x}
    assert endings == {True, False}
    assert (ours.render().shape, ours.env_is_wrapped(Monitor)) == (
        theirs.render().shape,
        [True] * 2,
    )
    with pytest.raises(ValueError, match="one compiled batch"):
        ours.set_attr("goal", 1)


def test_sb3s_ppo_balances_the_pole(capsys):
    runpy.run_path(str(ROOT / "examples/sb3.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 800


def test_braxs_wrappers_tell_a_time_limit_from_an_ending():
    from brax.envs.wrappers import training

    env = adapters.to_brax(slider(time_limit=0.3))
    assert (env.observation_size, env.action_size, env.n_substeps) == (2, 1, 10)
    wrapped = training.EvalWrapper(training.wrap(env, env.episode_length))
    first = wrapped.reset(jax.random.split(jax.random.PRNGKey(0), 2))

    def step(state, _):
        state = wrapped.step(state, np.float32([[0.1], [2]]))
        return state, (state.done, state.info["truncation"], state.data.qvel[:, 0])

    _, (done, truncation, speed) = jax.lax.scan(step, first, length=6)
    assert done.T.tolist() == [[0, 0, 1, 0, 0, 1], [0, 1, 0, 1, 0, 1]]
    assert truncation.T.tolist() == [[0, 0, 1, 0, 0, 1], [0] * 6]
    np.testing.assert_allclose(speed.T, [[0.01, 0.02, 0] * 2, [0.2, 0] * 3], atol=1e-6)
    with pytest.raises(ValueError, match="vary="):
        training.wrap(env, randomization_fn=lambda model: (model, None))


def test_playgrounds_names_and_an_episode_longer_than_the_tasks():
    env = adapters.to_brax(slider(time_limit=0.1), flat_observation=False)
    assert env.observation_size == {"z": (1,), "goal": ()}
    first = env.reset(KEY)
    state = env.step(env.step(first, np.ones(1)), np.ones(1))
    assert (state.done, state.metrics["speed"]) == (0, pytest.approx(0.2))
    assert state.replace(data=first.data).pipeline_state.time == 0
    assert [x.shape for x in env.render([first, state.data], 8, 8, None, None)] == [(8, 8, 3)] * 2


@pytest.mark.parametrize("adapt", [adapters.to_brax, lambda env: adapters.to_sb3(env, 2)])
def test_players_are_refused(adapt):
    with pytest.raises(ValueError, match="for a single agent"):
        adapt(mjxctrl.load("soccer/boxhead", backend="mujoco", team_size=1))
