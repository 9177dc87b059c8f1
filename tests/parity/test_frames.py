import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl import suite
from tests.parity import oracle

ONE_A_DOMAIN = [f"{domain}/{tasks[-1]}" for domain, tasks in suite.TASKS_BY_DOMAIN.items()]


def same_moment(name):
    theirs, ours = oracle.load(name), mjxctrl.load(name, backend="mujoco")
    theirs.reset()
    for _ in range(5):
        theirs.step(oracle.random_action(theirs, np.random.default_rng(0)))
    return ours, ours.from_mujoco(theirs.physics.model, theirs.physics.data)[0], theirs


@pytest.mark.parametrize("name", ONE_A_DOMAIN)
def test_every_camera_sees_what_dm_controls_does(name):
    ours, state, theirs = same_moment(name)
    for camera in range(-1, theirs.physics.model.ncam):
        actual, expected = (
            ours.render(state, camera, 96, 128),
            theirs.physics.render(96, 128, camera),
        )
        assert actual.dtype == np.uint8
        assert np.abs(actual - expected.astype(float)).mean() < 3, camera
    assert actual.std() > 0


def test_depth_segmentation_and_reward_colours():
    ours, state, theirs = same_moment("walker/stand")
    for option in ("depth", "segmentation"):
        actual = ours.render(state, "side", **{option: True})
        expected = theirs.physics.render(camera_id="side", **{option: True})
        assert actual.dtype == expected.dtype
        assert np.isclose(actual, expected, rtol=1e-3).mean() > 0.999
    plain, coloured = (ours.render(state, visualize_reward=x).astype(float) for x in (False, True))
    theirs.task.visualize_reward = True
    theirs.task.after_step(theirs.physics)
    expected = theirs.physics.render(camera_id=0)
    assert np.abs(coloured - expected).mean() < np.abs(plain - expected).mean() / 10


def test_suites_colours_follow_the_reward():
    env = suite.load("cartpole", "balance", visualize_reward=True)
    env.task.visualize_reward = False
    env.reset()
    plain, env.task.visualize_reward = env.physics.render(48, 64, "fixed"), True
    env.step([0])
    colours = env.physics.named.model.mat_rgba
    np.testing.assert_allclose(colours["self"], colours["self_highlight"], atol=0.05)
    assert np.abs(env.physics.render(48, 64, "fixed") - plain.astype(float)).max() > 50


def test_large_images_and_bad_arguments():
    env = mjxctrl.load("reacher/easy", backend="mujoco")
    state, _ = env.reset(jax.random.key(0))
    assert env.render(state, 0, 600, 800)[:40, 390:410].std() > 0  # Beyond the default buffer.
    for options, message in [
        ({"camera": "fixd"}, "Did you mean 'fixed'"),
        ({"camera": 7}, "no camera 7"),
        ({"height": 10**6}, "from 1 to 4096"),
        ({"depth": True, "segmentation": True}, "one image at a time"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.render(state, **options)
