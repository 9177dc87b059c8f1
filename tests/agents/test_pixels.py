"""Learning from pixels: the replay of frames, training, and what is refused."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mjxctrl
from mjxctrl import agents
from mjxctrl.agents import devices
from mjxctrl.agents.algorithms import presets
from mjxctrl.agents.algorithms.experience import PixelObservation, Steps, at, transitions
from mjxctrl.agents.algorithms.replay import Replay
from mjxctrl.agents.interface import Interface
from mjxctrl.agents.networks.normalizer import PixelNormalizer
from mjxctrl.agents.storage import runs
from mjxctrl.agents.training.loop import Loop
from mjxctrl.composer.observation.pixels import _RENDERERS
from mjxctrl.composer.wrappers import stacked_steps
from mjxctrl.wrappers import ActionRepeat, ActionScale, FrameStack
from tests.agents import tiny
from tests.slider import KEY, slider
from tests.support import quick_only

ENCODER = {"channels": 2, "encoded_size": 4, "random_shift": 1}


def paint(physics):
    """An image that differs whenever the state does, and needs no renderer."""
    state = jnp.concatenate([physics.data.qpos, physics.data.site_xpos[0, :1]])
    colours = jax.lax.bitcast_convert_type(state.astype(jnp.float32), jnp.uint8).reshape(8, 1, 1)
    return {"pixels": jnp.broadcast_to(colours, (8, 8, 3))}


_RENDERERS["painted"] = lambda model, request: paint
Painted = functools.partial(mjxctrl.Pixels, camera=-1, renderer="painted")


def painted(**options):
    return slider(time_limit=0.7, pixels=Painted(height=8, width=8, **options))


STACKS = {
    "stacked": (lambda env: FrameStack(env, 3), 3, 1),
    "repeated, then stacked": (lambda env: ActionScale(FrameStack(ActionRepeat(env, 2), 4)), 4, 1),
    "stacked, then repeated": (lambda env: ActionRepeat(FrameStack(env, 3), 2), 1, 3),
    "stacked twice": (lambda env: FrameStack(FrameStack(env, 2), 3), 3, 2),
    "not stacked": (lambda env: env, 1, 1),
}
"""The wrappers, the steps from which a stack is rebuilt, and the frames that are stored a step."""


@functools.cache
def experience(name):
    """The history, and a function from a seed to 150 steps in 2 environments, as they were seen."""
    env = STACKS[name][0](painted())
    interface = Interface.of(env)

    def steps(key):
        _, seen = mjxctrl.rollout(env, key, steps=149)
        time = jnp.arange(150.0)
        sight = PixelObservation(time[:, None], interface.observe(seen.observation).pixels)
        return Steps(sight, time[:, None], seen.reward, seen.discount, seen.last())

    both = jax.jit(jax.vmap(steps, out_axes=1))
    return interface.history, lambda seed: jax.device_get(
        both(jax.random.split(jax.random.key(seed)))
    )


@functools.partial(jax.jit, static_argnums=1)
def drawn(replay, history):
    sample = replay.sample(KEY, (3000,), 2, history)
    batch = transitions(sample.windows, 1)
    return sample.places % 2, *map(replay.with_pixels, (batch.observation, batch.next_observation))


@pytest.mark.parametrize("name", quick_only(STACKS, ["stacked"]))
@given(seed=st.integers(0, 2**32 - 1), length=st.integers(1, 30).map(lambda x: 5 * x))
def test_the_replay_gives_back_the_stacks_that_were_seen(name, seed, length):
    (history, run), add = experience(name), jax.jit(Replay.add, static_argnums=(3, 4))
    steps = run(seed)
    replay = Replay.empty(steps, 64, history)
    stored = replay.steps.observation.pixels
    assert (history, stored.shape[2], stored.dtype) == (*STACKS[name][1:], np.uint8)
    for time in range(0, length, 5):
        replay = add(replay, at(steps, slice(time, time + 5)), time, 2, history)

    envs, seen, reached = jax.device_get(drawn(replay, history))
    times, ends = (x.features[:, 0].astype(int) for x in (seen, reached))
    np.testing.assert_array_equal(seen.pixels, steps.observation.pixels[times, envs])
    np.testing.assert_array_equal(reached.pixels, steps.observation.pixels[ends, envs])
    whole = range(max(length - 64 + history - 1, 0), length - 2)
    usable = {(time, env) for time in whole for env in (0, 1) if not steps.last[time, env]}
    assert set(zip(times, envs, strict=True)) == usable


def test_pixels_lose_their_mean_image_and_share_one_scale():
    rng = np.random.default_rng(0)
    seen = PixelObservation(
        rng.normal(5, 3, (50, 2)), rng.integers(0, 256, (50, 1, 4, 4, 3), np.uint8)
    )
    seen.pixels[..., 0, :, :] = 200  # A background.
    normalizer, images = PixelNormalizer.identity(2, (4, 4, 3)), seen.pixels / 255
    np.testing.assert_allclose(normalizer(seen).pixels, images, atol=1e-6)
    update = jax.vmap(normalizer.update, out_axes=None, axis_name=devices.AXIS)
    features, pixels = jax.jit(update)(at(seen, None))(seen)
    expected = (images - images.mean(0)) / np.sqrt(images.var(0).mean() + 1e-3)
    np.testing.assert_allclose(pixels, expected, atol=1e-5)
    np.testing.assert_allclose([features.mean(0), features.std(0)], [[0, 0], [1, 1]], atol=1e-4)


def test_action_repeat_draws_only_the_image_that_is_seen(monkeypatch):
    calls = []

    def on_host(image):
        calls.append(image)
        return image

    def counted(physics):
        like = jax.ShapeDtypeStruct((8, 8, 3), np.uint8)
        return {"pixels": jax.pure_callback(on_host, like, paint(physics)["pixels"])}

    monkeypatch.setitem(_RENDERERS, "counted", lambda model, request: counted)

    def pushed(env, steps):
        return jax.device_get(mjxctrl.rollout(env, KEY, lambda _: np.ones(1), steps=steps)[1])

    plain = pushed(painted(features=True), 6)
    repeated = pushed(ActionRepeat(slider(pixels=Painted(features=True, renderer="counted")), 2), 4)
    chex.assert_trees_all_equal(repeated.observation, at(plain.observation, [0, 2, 3, 4, 6]))
    assert len(calls) == 5


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("agent", "stack", "features"),
    [
        ("ppo", "not stacked", True),
        ("sac", "stacked", True),
        ("d4pg", "stacked, then repeated", False),
        ("ddpg", "stacked twice", False),
    ],
)
def test_training_moves_every_weight_and_the_policy_takes_batches(agent, stack, features, tmp_path):
    env = STACKS[stack][0](painted(features=features))
    policy = tiny.train(tmp_path, agent, env, ENCODER, steps=100)
    start = jax.jit(runs.read_config(tmp_path).build_agent().start)
    first = jax.tree.leaves_with_path(start(jax.random.fold_in(KEY, 0)).policy.weights)
    trained = tiny.saved(tmp_path, "policy")
    for path, x in first:
        name = jax.tree_util.keystr(path, simple=True, separator=":")
        assert 0 < np.abs(trained[f"weights:{name}"] - x).max() < 0.05, name

    seen = jax.device_get(mjxctrl.rollout(env, KEY, steps=5)[1].observation)
    actions = policy(jax.tree.map(lambda x: x.reshape(2, 3, *x.shape[1:]), seen))
    one = at(seen, 5)
    np.testing.assert_allclose(actions[1, 2], policy(one), atol=1e-6)
    assert policy(one | {"pixels": 255 - one["pixels"]}) != policy(one)
    for wrong, message in [
        (one | {"pixels": one["pixels"] / 255}, "uint8"),
        (one | {"pixels": one["pixels"][..., :7, :]}, r"'pixels' of shape \[.*8, 8, 3\]"),
        ({"z": np.zeros(1)}, "lacks 'pixels'"),
    ]:
        with pytest.raises(ValueError, match=message):
            policy(wrong)


@pytest.mark.sweep
def test_a_resumed_run_is_the_same_bit_for_bit(tmp_path):
    env = FrameStack(painted(), 3)
    tiny.train(tmp_path / "whole", "d4pg", env, ENCODER, steps=400)  # The replay goes round.
    tiny.train(tmp_path / "parts", "d4pg", env, ENCODER, steps=100)
    agents.train(env, tmp_path / "parts", steps=400, resume=True)
    chex.assert_trees_all_equal(tiny.saved(tmp_path / "parts"), tiny.saved(tmp_path / "whole"))


@pytest.mark.sweep
def test_learning_holds_one_batch_of_images_at_a_time():
    env = FrameStack(slider(pixels=mjxctrl.Pixels(-1, 32, 32)), 3)
    settings = tiny.SETTINGS["sac"] | ENCODER | {"updates": 1000, "replay_size": 100_000}
    loop = Loop(env, presets.build("sac", Interface.of(env), settings), seed=0)
    all_batches_as_bytes = 1000 * 8 * 3 * 32 * 32 * 3  # A quarter of the replay.
    assert loop._learn.memory_analysis().temp_size_in_bytes < all_batches_as_bytes / 4


@pytest.mark.parametrize("name", STACKS)
def test_stacks_are_rebuilt_only_where_that_is_exact(name):
    wrap, history, _ = STACKS[name]
    assert stacked_steps(wrap(painted())) == history


def test_the_papers_preset_and_the_defaults():
    interface = Interface({}, [-1], [1], pixels=[3, 84, 84, 3], history=3)
    paper, steps = presets.choose("d4pg", "paper", interface, {})
    encoder = {"channels": 32, "encoded_size": 50, "shared_convolutions": True, "random_shift": 0}
    encoder["strides"] = 2, 1
    assert (paper, steps) == (
        presets.choose("d4pg", "paper", Interface.of(slider()), {})[0] | encoder,
        10**8,
    )
    default, steps = presets.choose("d4pg", "default", interface, {}, repeat=4)
    assert (default["random_shift"], default["most_value"], steps) == (0, 600, 250_000)
    assert default["replay_size"] * 84 * 84 * 3 < 2.5e9


@pytest.mark.parametrize(
    ("agent", "pixels", "settings", "message"),
    [
        ("a3c", Painted(), {}, "A3C does not learn from pixels"),
        ("sac", mjxctrl.Pixels(-1, 8, 8, depth=True), {}, r"Pixels\(depth=False\)"),
        ("sac", mjxctrl.Pixels(-1, 8, 8, segmentation=True), {}, "not learn from segmentation"),
        ("sac", mjxctrl.Pixels(-1, 6, 8), {}, "at least 7 pixels a side"),
        ("sac", None, {"random_shift": 1}, "setting for learning from pixels"),
        ("ppo", Painted(), {"random_shift": 8}, "less than the image's side"),
        ("sac", Painted(), {"replay_size": 39}, "at least 40"),
        # A step is 192 bytes of pixels and 17 of the rest.
        ("sac", Painted(), {"replay_size": 10**12}, "replay_size, which takes 209,000.0 GB"),
    ],
)
def test_what_cannot_be_learnt_from_is_refused(agent, pixels, settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        tiny.train(tmp_path, agent, FrameStack(slider(pixels=pixels), 3), settings)
    assert not (tmp_path / "config.json").exists()
