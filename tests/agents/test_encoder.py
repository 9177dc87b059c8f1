"""The encoder, and which loss trains which part of it."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mjxctrl.agents.algorithms import d4pg, ddpg, dsac, ppo, sac
from mjxctrl.agents.algorithms.experience import PixelObservation, Transitions
from mjxctrl.agents.networks import convolution
from mjxctrl.agents.networks.encoder import Encoder
from tests.agents.test_losses import KEY, SMALL, on_one_device
from tests.support import quick_only

SHAPE = 2, 9, 10, 3
AGENTS = {"d4pg": d4pg.D4PG, "ddpg": ddpg.DDPG, "dsac": dsac.DSAC, "ppo": ppo.PPO, "sac": sac.SAC}


def sight(seed, count=4):
    rng = np.random.default_rng(seed)
    return PixelObservation(rng.normal(size=(count, 3)), rng.random((count, *SHAPE), np.float32))


@pytest.mark.parametrize("stride", [1, 2])
def test_the_convolutions_own_gradient_is_jaxs(stride, float64):
    rng = np.random.default_rng(0)
    images, kernel = rng.normal(size=(2, 7, 8, 4)), rng.normal(size=(3, 3, 4, 5))

    def gradient(convolve):
        slope = jax.grad(lambda *x: jnp.sin(convolve(*x, stride)).sum(), (0, 1))
        return jax.jit(slope)(images, kernel)

    ours, jaxs = gradient(convolution.convolve), gradient(convolution._plain)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), ours, jaxs)


def test_the_encoder_is_the_papers(float64):
    encoder, seen, rng = Encoder(shape=SHAPE, history=2), sight(0), np.random.default_rng(1)
    seen = seen._replace(pixels=seen.pixels.astype(float))
    shapes = jax.eval_shape(encoder.attach, (), KEY)
    weights = jax.tree.map(lambda x: 0.2 * rng.normal(size=x.shape), shapes)
    layers, projection = weights["convolutions"]["params"], weights["projection"]["params"]
    assert [layers[f"kernel{i}"].shape for i in (0, 1)] == [(3, 3, 6, 32), (3, 3, 32, 32)]

    x = np.concatenate(seen.pixels.swapaxes(0, 1), -1)
    for i, stride in enumerate([2, 1]):
        patches = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))[:, ::stride, ::stride]
        x = np.einsum("bhwcij,ijco->bhwo", patches, layers[f"kernel{i}"]) + layers[f"bias{i}"]
        x = np.where(x > 0, x, np.expm1(x))
    x = x.reshape(4, -1) @ projection["dense"]["kernel"] + projection["dense"]["bias"]
    x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
    code = np.tanh(x * projection["norm"]["scale"] + projection["norm"]["bias"])
    assert code.shape == (4, 50)
    actual = jax.jit(encoder, static_argnums=2)(weights, seen, False)
    np.testing.assert_allclose(actual, np.hstack([seen.features, code]), atol=1e-9)


def test_more_strides_make_smaller_maps_and_need_larger_images():
    encoder = Encoder(shape=(1, 15, 23, 3), history=1, channels=4, strides=(2, 2, 2))
    encoder.check()
    dense = jax.eval_shape(encoder.attach, (), KEY)["projection"]["params"]["dense"]
    assert dense["kernel"].shape == (1 * 2 * 4, 50)
    with pytest.raises(ValueError, match=r"at least 15 pixels.*fewer strides than \[2, 2, 2\]"):
        Encoder(shape=(1, 14, 23, 3), history=1, strides=(2, 2, 2)).check()


def test_a_random_shift_moves_a_stack_as_a_whole_by_every_offset_in_range():
    one = sight(0, 1).pixels
    many = PixelObservation(np.zeros((400, 0)), one.repeat(400, 0))
    shifted = jax.jit(Encoder(shape=SHAPE, history=2, random_shift=2).shift)(many, KEY).pixels
    expected = {
        one[0][:, np.clip(np.arange(9) + i, 0, 8)][:, :, np.clip(np.arange(10) + j, 0, 9)].tobytes()
        for i in range(-2, 3)
        for j in range(-2, 3)
    }
    assert {x.tobytes() for x in np.asarray(shifted)} == expected


@pytest.mark.parametrize("shared", quick_only([True, False], [True]))
@pytest.mark.parametrize("name", quick_only(AGENTS, ["d4pg"]))
def test_the_critic_alone_trains_shared_convolutions(name, shared):
    """The critic's loss is silenced in one update, and not in another."""
    encoder = Encoder(shape=SHAPE, history=2, channels=2, shared_convolutions=shared)
    no_decay = {"weight_decay": 0} if name == "dsac" else {}
    agent, rng = AGENTS[name](**SMALL, **no_decay, encoder=encoder), np.random.default_rng(2)
    seen, taken, numbers = sight(0), rng.normal(size=(4, 2)), rng.normal(size=4)

    def update(learner, heard):
        if name == "ppo":
            values = agent._value(learner.critic.weights, seen) + heard
            batch = ppo.Batch(seen, taken, numbers - 9, numbers, values, np.ones(4, bool))
            return agent.update(learner, batch)[0]
        batch = Transitions(seen, taken, numbers, np.ones(4), sight(1))
        return agent.update(learner, batch, heard * np.ones(4), KEY)[0]

    def parts(learner, part):
        return [learner[i].weights[part] for i in (0, 1)]  # The policy's and the critic's.

    def moved(after, part):
        pairs = zip(parts(before, part), parts(after, part), strict=True)
        return [not jax.tree.all(jax.tree.map(np.array_equal, *pair)) for pair in pairs]

    before = jax.jit(agent.start)(KEY)
    both = on_one_device(lambda: jax.lax.map(lambda x: update(before, x), jnp.arange(2.0)))
    silenced, heard = (jax.tree.map(lambda x, i=i: np.asarray(x)[i], both) for i in (0, 1))
    assert moved(silenced, "convolutions") == [not shared, False]
    assert moved(silenced, "projection") == [True, False]
    assert moved(heard, "convolutions") == moved(heard, "projection") == [True, True]
    if shared:
        chex.assert_trees_all_equal(*parts(before, "convolutions"))
        chex.assert_trees_all_equal(*parts(heard, "convolutions"))
