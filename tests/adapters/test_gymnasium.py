import gymnasium
import imageio.v2 as imageio
import jax
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import mjxctrl
from examples import reacher
from mjxctrl.adapters import to_gymnasium, to_gymnasium_vector
from tests.slider import slider


def test_every_task_is_registered():
    ids = {name for name in gymnasium.registry if name.startswith("mjxctrl/")}
    assert ids == {f"mjxctrl/{name.replace('/', '-')}-v0" for name in mjxctrl.names()}


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("flat", [True, False])
def test_check_env(flat):
    env = gymnasium.make("mjxctrl/walker-walk-v0", flat_observation=flat, render_mode="rgb_array")
    env.unwrapped.metadata["render_modes"] = ["rgb_array"]  # A window is the viewer tests' job.
    check_env(env.unwrapped)
    if flat:
        assert env.observation_space == gymnasium.spaces.Box(-np.inf, np.inf, (24,), np.float32)
    else:
        assert list(env.observation_space) == ["orientations", "height", "velocity"]


def test_gymnasiums_own_wrappers(tmp_path):
    env = gymnasium.make(
        "mjxctrl/cartpole-balance-v0", render_mode="rgb_array", time_limit=0.1, height=64, width=64
    )
    env = wrappers.RecordVideo(env, str(tmp_path / "videos"))
    env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(env))
    env.reset(seed=0)
    steps = [env.step(np.zeros(1, np.float32)) for _ in range(10)]
    env.close()
    assert steps[-1][2:4] == (False, True)
    assert steps[-1][4]["episode"]["r"] == pytest.approx(sum(step[1] for step in steps))
    assert imageio.get_reader(next(tmp_path.glob("videos/*.mp4"))).count_frames() >= 10


def test_gymnasiums_own_vector_wrappers():
    envs = gymnasium.make_vec(
        "mjxctrl/cartpole-balance-v0", 2, backend="mujoco", time_limit=0.03, render_mode="rgb_array"
    )
    envs = wrappers.vector.NormalizeObservation(wrappers.vector.RecordEpisodeStatistics(envs))
    envs.reset(seed=0)
    *_, info = [envs.step(envs.action_space.sample()) for _ in range(3)][-1]
    np.testing.assert_array_equal(info["episode"]["l"], [3, 3])
    assert [frame.shape for frame in envs.render()] == [(240, 320, 3)] * 2


def assert_alike(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            masked = f"_{key}" in theirs and not isinstance(theirs[key], dict)
            assert_alike(*(x[key][x[f"_{key}"]] if masked else x[key] for x in (ours, theirs)))
    elif isinstance(theirs, tuple) or theirs.dtype == object:
        for a, b in zip(ours, theirs, strict=True):
            assert_alike(a, b)
    else:
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("flat", [True, False])
def test_autoreset_modes_match_sync_vector_env(mode, flat):
    env = slider(time_limit=0.4)
    ours = to_gymnasium_vector(env, 3, autoreset_mode=mode, flat_observation=flat)
    theirs = SyncVectorEnv(
        [lambda: to_gymnasium(env, flat_observation=flat)] * 3, autoreset_mode=mode
    )
    assert ours.observation_space == theirs.observation_space
    assert_alike(ours.reset(seed=5), theirs.reset(seed=5))
    endings = set()
    for _ in range(12):
        actions = np.array([[2], [1], [0]], np.float32)
        result = theirs.step(actions)
        assert_alike(ours.step(actions), result)
        endings |= set(zip(*result[2:4], strict=True))
        ended = result[2] | result[3]
        if mode == AutoresetMode.DISABLED and ended.any():
            with pytest.raises(gymnasium.error.ResetNeeded):
                ours.step(actions)
            assert_alike(*(x.reset(options={"reset_mask": ended}) for x in (ours, theirs)))
    assert endings == {(False, False), (True, False), (False, True)}
    assert_alike(ours.reset(seed=[7, None, 1]), theirs.reset(seed=[7, None, 1]))


def test_jax_arrays_on_request():
    envs = to_gymnasium_vector(
        slider("mjx", time_limit=0.1), 2, jax_arrays=True, autoreset_mode="SameStep"
    )
    envs.reset(seed=0)
    result = envs.step(jax.numpy.ones((2, 1)))
    assert all(
        isinstance(x, jax.Array) for x in (*result[:4], result[4]["speed"], result[4]["final_obs"])
    )
    assert result[4]["final_obs"][0, 0] > 0 == result[0][0, 0]


def test_a_failure_in_a_vector_is_reported_and_contained():
    envs = to_gymnasium_vector(slider(), 2)
    envs.reset(seed=0)
    with pytest.warns(RuntimeWarning, match="BAD_ACTION"):
        observation, _, terminated, _, info = envs.step(np.array([[np.nan], [1]]))
    assert (terminated.tolist(), info["status"].tolist()) == ([True, False], [1, 0])
    assert np.isfinite(observation).all()
    with pytest.raises(ValueError, match=r"shape \(2, 1\)"):
        envs.step(np.zeros(2))


def test_the_example_is_the_task_that_its_page_describes():
    env = to_gymnasium(reacher.make("mujoco"))
    observation, info = env.reset(seed=0)
    assert observation.shape == (10,)
    assert np.abs(observation[:2]).max() <= 0.1
    np.testing.assert_allclose(observation[7:], [0.5, 0, 0.4])
    _, reward, *_, info = env.step(np.array([3.0, 0.5]))
    assert reward == pytest.approx(-info["distance"] - 0.01 * 1.25)
    with env.physics.reset_context():
        env.physics.data.qpos[:] = np.arccos(5 / 6) * np.array([1, -2])
    _, _, terminated, truncated, info = env.step(np.zeros(2))
    assert (terminated, truncated, info["success"]) == (True, False, True)
    env.reset(seed=0)
    assert [env.step(np.zeros(2))[3] for _ in range(200)] == [False] * 199 + [True]


def test_camera_false_reaches_the_task():
    env = gymnasium.make("mjxctrl/manipulation-reach_site_vision-v0", camera=False)
    assert env.observation_space.shape == (42,)
