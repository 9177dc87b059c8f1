import gymnasium
import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl import Pixels, suite
from mjxctrl.wrappers import FrameStack
from tests.slider import KEY, SLIDER, Slide, slider
from tests.support import quick_only, take

SMALL = {"height": 24, "width": 36}
SEEN = SLIDER.replace("<worldbody>", '<worldbody><camera pos="0.5 -2 1" euler="90 0 0"/>').replace(
    'name="goal"', 'name="goal" size="0.3"'
)


@pytest.mark.parametrize(
    ("backend", "renderer"), [("mjx", "jax"), ("mujoco", "mujoco")], ids=["device", "host"]
)
def test_the_first_frame_after_a_restart_shows_the_new_episode(backend, renderer):
    pixels = Pixels(**SMALL, features=True, segmentation=True, renderer=renderer)
    env = FrameStack(slider(backend, Slide(SEEN), time_limit=0.2, pixels=pixels), 2)
    run = jax.jit(
        jax.vmap(lambda key: mjxctrl.rollout(env, key, lambda _: np.zeros(1), steps=6)[1])
    )
    timesteps = run(jax.random.split(KEY, 3))
    seen = jax.device_get(timesteps.observation)
    assert list(seen) == ["z", "goal", "pixels", "segmentation"]
    assert (seen["pixels"].shape, seen["pixels"].dtype) == ((3, 7, 2, 24, 36, 3), np.uint8)
    assert timesteps.first()[:, [0, 3, 6]].all()

    is_site = seen["segmentation"][..., 1] == 6
    assert (seen["pixels"].max(-1)[is_site] > 0).mean() > 0.95
    column = (is_site * (np.arange(36) - 17.5)).sum((-2, -1)) / is_site.sum((-2, -1))
    x = 0.5 + column * 2 * np.tan(np.radians(22.5)) / 12
    np.testing.assert_allclose(x, seen["goal"], atol=0.03)
    assert np.ptp(seen["goal"], axis=1).min() > 0.1


def test_suite_gives_pixels_that_follow_edits():
    env = suite.load("pendulum", "swingup", {"random": 0}, pixels=Pixels(**SMALL, depth=True))
    before = env.reset().observation
    for name, spec in env.observation_spec().items():
        spec.validate(before[name])
    assert list(before) == ["pixels", "depth"]
    env.physics.named.model.mat_rgba["effector"] = (0, 1, 0, 1)
    after = env.step([0]).observation["pixels"]
    assert np.abs(after - env.physics.render(24, 36, 0).astype(float)).mean() < 10
    assert (after[..., 1] - after[..., 0].astype(int)).max() > 100


@pytest.mark.parametrize("features", quick_only([False, True], [False]))
def test_gymnasium_leaves_images_unflattened(features):
    options = {"pixels": Pixels(**SMALL, features=features), "backend": "mujoco"}
    image = gymnasium.spaces.Box(0, 255, (24, 36, 3), np.uint8)
    vector = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    expected = gymnasium.spaces.Dict(observations=vector, pixels=image) if features else image
    one = gymnasium.make("mjxctrl/pendulum-swingup-v0", **options)
    many = gymnasium.make_vec("mjxctrl/pendulum-swingup-v0", 2, **options)
    assert one.observation_space == many.single_observation_space == expected
    first, batch = one.reset(seed=0)[0], many.reset(seed=0)[0]
    assert first in expected
    assert batch in many.observation_space
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1), first, take(batch, 0))


def test_flat_features_stand_beside_the_image():
    env = mjxctrl.load("walker/walk", flat_observation=True, pixels=Pixels(features=True))
    shapes = {name: spec.shape for name, spec in env.observation_spec().items()}
    assert shapes == {"observations": (24,), "pixels": (84, 84, 3)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pixels(height=0), "height must be"),
        (lambda: Pixels(width=10**6), "from 1 to 1024"),
        (lambda: Pixels(renderer="mujco"), "Did you mean 'mujoco'"),
        (lambda: Pixels(depth="no"), "True or False"),
        (lambda: mjxctrl.load("walker/walk", pixels=True), r"Pixels\(camera=0\)"),
        (lambda: mjxctrl.load("walker/walk", pixels=Pixels("sid")), "Did you mean 'side'"),
        (lambda: slider(pixels=Pixels()), "-1 for the free camera"),
        (
            lambda: slider(
                task=Slide(SEEN.replace("<camera", '<camera projection="orthographic"')),
                pixels=Pixels(),
            ),
            "orthographic",
        ),
    ],
)
def test_bad_requests_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
