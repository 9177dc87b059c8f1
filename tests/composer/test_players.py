import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxctrl
from mjxctrl import wrappers
from mjxctrl.errors import UsageError
from mjxctrl.testing import check_task
from tests.race import PUSHES, Race, race
from tests.slider import KEY


def test_actions_rewards_and_observations_have_an_axis_of_players():
    env = race()
    np.testing.assert_array_equal(env.action_spec().maximum, [[1], [2], [3]])
    state, first = env.reset(KEY)
    _, timestep = env.step(state, PUSHES)
    assert (env.num_players, first.reward.shape, timestep.discount.shape) == (3, (3,), ())
    np.testing.assert_allclose(timestep.reward, [0.1, -0.1, 0.2], rtol=1e-6)
    check_task(Race(), envs=2, steps=2, time_limit=1)


def test_a_flat_observation_is_one_row_a_player():
    env = race(flat_observation=True)
    _, timestep = env.step(env.reset(KEY)[0], PUSHES)
    expected = [[0.1, 0, 1], [-0.1, 2, 3], [0.2, 4, 5]]
    np.testing.assert_allclose(timestep.observation["observations"], expected, rtol=1e-6)


def test_all_players_see_the_pixels():
    env = wrappers.ActionRepeat(race(pixels=mjxctrl.Pixels(-1, 4, 6)), 2)
    _, timestep = jax.eval_shape(lambda: env.step(env.reset(KEY)[0], PUSHES))
    assert timestep.observation["pixels"].shape == (3, 4, 6, 3)
    assert env.observation_spec()["pixels"].shape == (3, 4, 6, 3)


def test_wrappers_keep_the_players_in_front():
    env = wrappers.ActionScale(wrappers.ActionNoise(race(), 0.0))
    env = wrappers.EpisodeStatistics(wrappers.FrameStack(wrappers.ActionRepeat(env, 2), 4))
    state, timesteps = mjxctrl.rollout(env, KEY, lambda _: jnp.full((3, 1), 0.25), steps=1)
    speeds = np.array([0.05, 0.1, 0.15])
    assert (
        env.observation_spec()["bib"].shape == timesteps.observation["bib"].shape[1:] == (3, 4, 2)
    )
    stacked = timesteps.observation["speed"][1]
    np.testing.assert_allclose(stacked, np.outer(speeds, [0, 0, 0, 1]), rtol=1e-6)
    np.testing.assert_allclose(state.metrics["episode_return"], 1.5 * speeds, rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_players": 0}, "num_players must be a whole number"),
        ({"num_players": 2}, "2 players cannot share 3 actuators"),
        ({"reward": lambda *_: 1.0}, r"one number a player, shape \(3,\); got shape \(\)"),
        ({"observe": lambda *_: {"clock": 0.0}}, "'clock' has shape .* axis of the 3 players"),
    ],
)
def test_a_task_that_forgets_its_players_is_refused(changes, message):
    with pytest.raises(UsageError, match=message):
        race(type("Careless", (Race,), changes)()).reset(KEY)


@dataclasses.dataclass(frozen=True)
class Finish(Race):
    def truncated(self, physics):
        return physics.data.qvel[2] >= 0  # Also at the start, where it must not count.


def test_a_truncated_episode_keeps_its_discount_unless_it_is_terminated_too():
    env = race(Finish())
    start, first = env.reset(KEY)
    ended, last = env.step(start, PUSHES)
    assert (first.first(), last.last(), last.discount) == (True, True, 1)
    assert env.step(ended, PUSHES)[1].first()
    assert env.step(start, -PUSHES)[1].mid()
    _, both = env.step(start, np.full((3, 1), 3, np.float32))
    assert (both.last(), both.discount) == (True, 0)
