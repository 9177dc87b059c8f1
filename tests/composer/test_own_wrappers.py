"""Wrappers as users write them."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxctrl
from mjxctrl.adapters import to_dm_env, to_gymnasium_vector
from mjxctrl.agents.storage.identity import identify
from mjxctrl.composer.wrappers import stacked_steps
from mjxctrl.wrappers import ActionRepeat, FrameStack, Wrapper
from tests.slider import KEY, PUSH, slider


class Smoothed(Wrapper):
    """Takes two numbers, and acts with their sum's mean over the last two steps."""

    def action_spec(self):
        return self.env.action_spec().replace(shape=(2,))

    def on_reset(self, state, timestep):
        return jnp.zeros(()), state, timestep

    def on_step(self, memory, state, action):
        state, timestep = self.env.step(state, (memory + action.sum())[None] / 2)
        return jnp.where(timestep.first(), 0, action.sum()), state, timestep


class Shifted(Wrapper):
    """Overrides `reset` and `step`, as in other libraries."""

    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def reset(self, key):
        return self.shift(*super().reset(key))

    def step(self, state, action):
        return self.shift(*self.env.step(state, action))

    def shift(self, state, timestep):
        observation = jax.tree.map(lambda x: x + self.by, timestep.observation)
        return state, timestep._replace(observation=observation)


def test_the_base_is_an_env_that_changes_nothing():
    plain = slider()
    wrapped = Wrapper(plain)
    assert isinstance(wrapped, mjxctrl.Env)
    assert (wrapped.task, wrapped.control_timestep) == (plain.task, plain.control_timestep)
    chex.assert_trees_all_equal(*(mjxctrl.rollout(x, KEY, steps=4) for x in (plain, wrapped)))


def test_a_memory_lasts_from_step_to_step_under_vmap_and_among_ours():
    env = FrameStack(Smoothed(slider()), 2)

    def controls(key):
        first, _ = env.step(env.reset(key)[0], np.array([0.25, 0.25]))
        return first.physics.data.ctrl, env.step(first, np.array([1.0, 0.5]))[0].physics.data.ctrl

    first, second = jax.vmap(controls)(jax.random.split(KEY, 3))
    np.testing.assert_array_equal([first, second], [[[0.25]] * 3, [[1.0]] * 3])
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        env.step(env.reset(KEY)[0], PUSH)


def test_from_mujoco_starts_its_memory():
    env = Smoothed(slider())
    state, _ = env.step(env.reset(KEY)[0], np.ones(2))
    state, _ = env.from_mujoco(*env.to_mujoco(state))
    assert env.step(state, np.ones(2))[0].physics.data.ctrl == 1


def test_adapters_go_through_its_reset_and_its_step():
    env = Shifted(slider(), by=100)
    host, vector = to_dm_env(env), to_gymnasium_vector(env, 2, autoreset_mode="SameStep")
    seen = [host.reset().observation["z"], host.step(PUSH).observation["z"], vector.reset()[0]]
    seen += [vector.step(np.ones((2, 1)))[0] for _ in range(4)]
    assert min(x.min() for x in seen) >= 100
    assert to_dm_env(Smoothed(slider())).step(np.ones(2)).first()


def test_a_subclass_of_env_is_not_stepped_behind_its_back():
    class Doubled(mjxctrl.Env):
        def step(self, state, action):
            return super().step(state, 2 * action)

    host = to_dm_env(Doubled(slider().task, backend="mujoco"))
    host.reset()
    host.step(PUSH)
    assert host.physics.data.ctrl == 2


def test_images_that_it_changes_stay_changed():
    class White(Wrapper):
        def on_step(self, memory, state, action):
            state, timestep = self.env.step(state, action)
            white = jax.tree.map(lambda x: jnp.full_like(x, 255), timestep.observation)
            return memory, state, timestep._replace(observation=white)

    seeing = slider(pixels=mjxctrl.Pixels(camera=-1, height=8, width=8))
    env = ActionRepeat(White(seeing), 2)
    state, first = env.reset(KEY)
    assert first.observation["pixels"].min() < 255
    assert env.step(state, PUSH)[1].observation["pixels"].min() == 255
    assert stacked_steps(White(FrameStack(seeing, 3))) == 1  # A replay must keep whole stacks.


def test_a_run_tells_its_settings_apart():
    one, same, other = (identify(Shifted(slider(), by)) for by in (1, 1, 2))
    assert one == same != other


def test_slips_are_named():
    class Forgetful(Wrapper):
        def __init__(self, env):
            pass

    with pytest.raises(ValueError, match="Wrapper wraps an Env; got 'walker/walk'"):
        Wrapper("walker/walk")
    with pytest.raises(AttributeError, match=r"must call super\(\).__init__\(env\)"):
        Forgetful(slider()).reset(KEY)
