import jax
import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import mjxctrl
from mjxctrl import adapters, locomotion
from mjxctrl.errors import UsageError
from tests.slider import KEY


@pytest.mark.parametrize("team_size", [0, 12, -1, 1.5, "2", None, 10**9])
def test_a_team_has_from_one_to_eleven_players(team_size):
    with pytest.raises(UsageError, match="team_size must be a whole number from 1 to 11"):
        mjxctrl.load("soccer/boxhead", team_size=team_size)


def test_an_option_is_true_or_false():
    with pytest.raises(UsageError, match="terminate_on_goal must be True or False"):
        mjxctrl.load("soccer/ant", terminate_on_goal="no")


@pytest.mark.sweep
@pytest.mark.parametrize("walker", ["boxhead", "ant", "humanoid"])
def test_eleven_against_eleven(walker, capfd):
    env = mjxctrl.load(f"soccer/{walker}", team_size=11, backend="mujoco")
    state, timesteps = mjxctrl.rollout(env, KEY, steps=3)
    assert not state.status
    assert timesteps.reward.shape == (4, 22)
    seen = timesteps.observation
    np.testing.assert_allclose(  # The last of one team and the last of the other, by each other.
        *(np.linalg.norm(seen["opponent_10_ego_position"][-1, i]) for i in (10, 21)), rtol=1e-5
    )
    assert "teammate_9_ego_position" in seen
    assert "teammate_10_ego_position" not in seen
    assert capfd.readouterr() == ("", "")  # MuJoCo warns if the players are compiled in a heap.


@pytest.mark.sweep
def test_a_crowded_kick_off_leaves_no_two_players_touching():
    env = mjxctrl.load("soccer/ant", team_size=11, backend="mujoco")
    states, _ = jax.vmap(env.reset)(jax.random.split(KEY, 8))
    for i in range(8):
        model, data = env.to_mujoco(jax.tree.map(lambda x, i=i: x[i], states))
        roots = model.body_rootid[model.geom_bodyid[data.contact.geom]]
        are_players = (roots > model.body("soccer_ball/").id).all(1)
        assert (roots[are_players, 0] == roots[are_players, 1]).all()
    assert not states.status.any()


@pytest.mark.sweep
def test_soccer_through_dm_env_and_pettingzoo():
    env = mjxctrl.load("soccer/boxhead", time_limit=0.1, backend="mujoco")
    stateful = adapters.to_dm_env(env, seed=0)
    stateful.reset()
    timestep = stateful.step([np.full(3, i / 4) for i in range(4)])
    for i, (seen, specs) in enumerate(
        zip(timestep.observation, stateful.observation_spec(), strict=True)
    ):
        assert list(seen) == list(specs)
        np.testing.assert_array_equal(seen["prev_action"], [[i / 4] * 3])
        for key, spec in specs.items():
            spec.validate(seen[key])
    parallel_api_test(adapters.to_pettingzoo(env), num_cycles=10)
    parallel_seed_test(lambda: adapters.to_pettingzoo(env))


def test_a_boxhead_runs_along_a_corridor():
    task = locomotion.RunThroughCorridor(
        locomotion.BoxHead(),
        locomotion.EmptyCorridor(),
        start_position=(2, 0, 0),
        start_yaw=np.pi / 2,
    )
    env = mjxctrl.Env(task, control_timestep=0.05, backend="mujoco")
    state, timesteps = mjxctrl.rollout(env, KEY, lambda _: np.array([-0.5, 0, 0]), steps=20)
    assert timesteps.mid()[1:].all()
    assert timesteps.reward[-1] > 0.5
    assert state.metrics["distance"] > 2.5
