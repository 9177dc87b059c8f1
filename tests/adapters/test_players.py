import queue
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from mjxctrl import adapters
from mjxctrl.adapters import viewer
from mjxctrl.errors import PhysicsError, UsageError
from tests.race import PUSHES, race
from tests.slider import slider


def by_agent(rows):
    return {f"player_{i}": x for i, x in enumerate(rows)}


def test_dm_env_has_an_entry_for_each_player():
    env = adapters.to_dm_env(race())
    assert [(x.shape, *x.maximum) for x in env.action_spec()] == [((1,), 1), ((1,), 2), ((1,), 3)]
    assert env.reset().reward is None
    timestep = env.step(list(PUSHES))
    np.testing.assert_allclose(timestep.reward, [0.1, -0.1, 0.2], rtol=1e-6)
    np.testing.assert_array_equal(timestep.observation[1]["bib"], [2, 3])
    env.discount_spec().validate(timestep.discount)
    for i in range(3):
        env.reward_spec()[i].validate(timestep.reward[i])
        for key, spec in env.observation_spec()[i].items():
            spec.validate(timestep.observation[i][key])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("flat", [True, False])
def test_pettingzoos_own_tests(flat):
    env = race(time_limit=0.5)
    parallel_api_test(adapters.to_pettingzoo(env, flat_observation=flat), num_cycles=10)
    parallel_seed_test(lambda: adapters.to_pettingzoo(env, flat_observation=flat))


def test_each_agent_gets_its_own_row_and_all_end_together():
    env = adapters.to_pettingzoo(race(time_limit=0.2))
    env.reset()
    observations, rewards, *_, infos = env.step(by_agent(PUSHES))
    assert all(env.observation_space(x).contains(observations[x]) for x in env.agents)
    np.testing.assert_allclose(observations["player_1"], [-0.1, 2, 3], rtol=1e-6)
    assert rewards == pytest.approx(by_agent([0.1, -0.1, 0.2]))
    assert list(infos["player_2"]) == ["lead"]
    assert env.step(by_agent(PUSHES))[2:4] == (by_agent([True] * 3), by_agent([False] * 3))
    env.reset()
    env.step(by_agent(-PUSHES))
    assert env.step(by_agent(-PUSHES))[2:4] == (by_agent([False] * 3), by_agent([True] * 3))
    assert not env.agents


def test_pettingzoo_refuses_bad_actions():
    env = adapters.to_pettingzoo(race())
    env.reset()
    for actions in (PUSHES, by_agent(PUSHES[:2]), by_agent([[0], [0], [0, 0]])):
        with pytest.raises(UsageError, match="an action for each agent"):
            env.step(actions)
    with pytest.raises(PhysicsError):
        env.step(by_agent(PUSHES * np.nan))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(by_agent(PUSHES))


def test_an_adapter_of_the_wrong_kind_names_the_right_one():
    with pytest.raises(UsageError, match="to_pettingzoo"):
        adapters.to_gymnasium(race())
    with pytest.raises(UsageError, match="to_pettingzoo"):
        adapters.to_gymnasium_vector(race(), 2)
    with pytest.raises(UsageError, match="to_gymnasium"):
        adapters.to_pettingzoo(slider())


def test_without_pettingzoo_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    monkeypatch.delitem(sys.modules, "mjxctrl.adapters.zoo", raising=False)
    with pytest.raises(UsageError, match=r"mjxctrl\[pettingzoo\]"):
        adapters.to_pettingzoo(race())


def test_the_viewer_shows_the_first_players_return(monkeypatch):
    window = mock.MagicMock(keys=queue.SimpleQueue())
    window.handle.is_running.side_effect = [True, True, False]
    monkeypatch.setattr(viewer, "Window", lambda *_: window)
    adapters.view(race(), lambda _: PUSHES)
    assert window.handle.set_texts.call_args.args[0][0][3] == "0.100 s\n0.100\n0.1\n100%"
