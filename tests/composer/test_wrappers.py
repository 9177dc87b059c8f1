import chex
import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl.wrappers import ActionNoise, ActionRepeat, ActionScale, EpisodeStatistics, FrameStack
from tests.slider import KEY, PUSH, SLIDER, Slide, slider


def pushed(env, steps, action=PUSH):
    return mjxctrl.rollout(env, KEY, lambda _: action, steps=steps)


def test_action_repeat_sums_rewards_and_stops_at_the_ends_of_episodes():
    plain, repeated = pushed(slider(), 6)[1], pushed(ActionRepeat(slider(), 2), 4)[1]
    np.testing.assert_array_equal(repeated.step_type, [0, 1, 2, 0, 1])
    np.testing.assert_array_equal(
        repeated.observation["z"], plain.observation["z"][np.array([0, 2, 3, 4, 6])]
    )
    r = plain.reward
    np.testing.assert_allclose(repeated.reward, [0, r[1] + r[2], r[3], 0, r[5] + r[6]])
    env = ActionRepeat(slider(time_limit=0.5), 2)
    assert (env.episode_length, env.control_timestep) == (3, pytest.approx(0.2))


def test_action_scale_maps_onto_the_bounds():
    env = ActionScale(slider(), minimum=0, maximum=10)
    assert (env.action_spec().minimum, env.action_spec().maximum) == (0, 10)
    assert pushed(env, 1, 2.5 * PUSH)[0].physics.data.ctrl == -1


def test_action_noise_has_its_scale_and_is_new_for_each_step_and_environment():
    env = ActionNoise(slider(), scale=0.05)

    def controls(key):
        first, _ = env.step(env.reset(key)[0], 0 * PUSH)
        return first.physics.data.ctrl[0], env.step(first, 0 * PUSH)[0].physics.data.ctrl[0]

    first, second = jax.jit(jax.vmap(controls))(jax.random.split(KEY, 2000))
    assert np.std(first) == pytest.approx(0.05 * 4, rel=0.1)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1
    assert pushed(env, 1, 9 * PUSH)[0].physics.data.ctrl == 2
    assert pushed(env, 1, np.inf * PUSH)[0].status == mjxctrl.Status.BAD_ACTION


def test_frame_stack_never_mixes_episodes():
    env = FrameStack(slider(), 3)
    plain, stacked = pushed(slider(), 5)[1].observation, pushed(env, 5)[1].observation
    frames = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [4, 4, 4], [4, 4, 5]])
    chex.assert_trees_all_equal(stacked, jax.tree.map(lambda x: x[frames], plain))
    assert [spec.shape for spec in env.observation_spec().values()] == [(3, 1), (3,)]


def test_episode_statistics_are_whole_at_last_and_then_start_again():
    state, timesteps = pushed(EpisodeStatistics(slider()), 3)
    assert list(state.metrics) == ["speed", "episode_return", "episode_length"]
    assert state.metrics["episode_length"] == 3
    assert state.metrics["episode_return"] == pytest.approx(timesteps.reward.sum())
    assert pushed(EpisodeStatistics(slider()), 5)[0].metrics["episode_length"] == 1


def test_wrappers_stack_under_vmap():
    inner = ActionNoise(ActionScale(EpisodeStatistics(slider("mjx", time_limit=0.4))))
    env = EpisodeStatistics(FrameStack(ActionRepeat(inner, 2), 2))
    keys = jax.random.split(KEY, 3)
    states, timesteps = jax.vmap(
        lambda key: mjxctrl.rollout(env, key, lambda _: 0 * PUSH, steps=4)
    )(keys)
    np.testing.assert_array_equal(timesteps.step_type, [[0, 1, 2, 0, 1]] * 3)
    np.testing.assert_array_equal(states.metrics["episode_length"], 1)
    assert timesteps.observation["z"].shape == (3, 5, 2, 1)
    assert len(np.unique(states.physics.data.qpos)) == 3


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda env: ActionRepeat(env, 0), "times must be a whole number"),
        (lambda env: FrameStack(env, 1.5), "count must be a whole number"),
        (lambda env: ActionScale(env, 1, -1), "minimum < maximum"),
        (lambda env: ActionScale(env, [0, 0], [1, 1]), r"of shape \(1,\)"),
        (lambda env: ActionNoise(env, -1), "0 or more"),
        (
            lambda _: ActionNoise(slider(task=Slide(SLIDER.replace('ctrlrange="-2 2"', "")))),
            "bounded",
        ),
    ],
)
def test_bad_arguments(wrap, message):
    with pytest.raises(ValueError, match=message):
        wrap(slider())
