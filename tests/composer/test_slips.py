"""Slips that are easily made from Python get an error that names them."""

import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl.wrappers import ActionRepeat, EpisodeStatistics, FrameStack
from tests.slider import KEY, PUSH, each_backend, slider


@pytest.mark.parametrize(
    ("resetting", "stepping", "message"),
    [
        (lambda x: x, EpisodeStatistics, r"from env, .* by EpisodeStatistics\(env\)"),
        (EpisodeStatistics, lambda x: x, r"from EpisodeStatistics\(env\), .* by env"),
        (lambda x: FrameStack(x, 3), lambda x: FrameStack(x, 2), r"FrameStack\(env, 2\)"),
        (
            lambda x: ActionRepeat(EpisodeStatistics(x), 2),
            lambda x: EpisodeStatistics(ActionRepeat(x, 2)),
            r"from ActionRepeat\(EpisodeStatistics\(env\)\)",
        ),
    ],
)
def test_a_state_of_another_wrapper(resetting, stepping, message):
    env = slider()
    state, _ = resetting(env).reset(KEY)
    with pytest.raises(ValueError, match=message):
        stepping(env).step(state, PUSH)
    stepping(env).to_mujoco(state)  # Looking at it needs no wrapper's memory.


@each_backend
def test_an_empty_batch(backend):
    env, keys = slider(backend), jax.random.split(KEY, 0)
    states = jax.tree.map(
        lambda x: np.zeros((0, *x.shape), x.dtype), jax.eval_shape(env.reset, KEY)
    )
    for call in (
        lambda: jax.vmap(env.reset)(keys),
        lambda: jax.vmap(jax.vmap(env.reset))(keys.reshape(2, 0)),
        lambda: jax.vmap(env.step)(states[0], np.zeros((0, 1))),
    ):
        with pytest.raises(ValueError, match="The batch is empty"):
            call()


@pytest.mark.parametrize("steps", [-1, 2.5, "3"])
def test_a_rollout_of_impossible_steps(steps):
    with pytest.raises(ValueError, match="steps must be a whole number from 0"):
        mjxctrl.rollout(slider(), KEY, steps=steps)


@each_backend
@pytest.mark.parametrize("at_reset", [False, True])
def test_x64_switched_after_reset(at_reset, backend):
    env = slider(backend)
    with jax.enable_x64(at_reset):
        state, _ = env.reset(KEY)
    steps = (
        lambda: env.step(state, PUSH),
        lambda: jax.jit(env.step)(state, PUSH),
        state.physics.forward,
    )
    for step in steps:
        with jax.enable_x64(not at_reset), pytest.raises(ValueError, match="x64 was switched"):
            step()
