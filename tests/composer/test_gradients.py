"""JAX's derivatives of an environment, on a mass whose motion is worked out by hand."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxctrl
from mjxctrl import wrappers
from mjxctrl.composer.environment import before_first
from mjxctrl.rewards import tolerance
from mjxctrl.rotations import norm
from tests.slider import KEY, PUSH, SLIDER, Slide, slider
from tests.support import XmlTask, quick_only

MOVED = 0.01**2 * 55  # By a unit force on a unit mass, in a control step of ten Euler steps.
COASTED = 0.1 * 0.1  # By the speed that this gives, in each step after it.
near = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-9)


@pytest.fixture(scope="module", params=quick_only(["mjx", "kernel"], ["kernel"]))
def env(request):
    return slider(request.param, time_limit=0.3)


def reward(env, state):
    return lambda action: env.step(state, action)[1].reward


def test_every_transformation_gives_the_same_derivative_in_any_order(env):
    f, pushes = reward(env, env.reset(KEY)[0]), np.tile(PUSH, (3, 1))
    ways = [
        jax.jit(jax.grad(f)),
        lambda x: jax.jvp(jax.jit(f), (x,), (x,))[1],
        lambda x: jax.vjp(f, x)[1](1.0)[0],
        lambda _: jax.jit(jax.vmap(jax.jacrev(f)))(pushes),
        lambda _: jax.jit(jax.vmap(jax.jacfwd(f)))(pushes),
        lambda _: np.diag(jax.jit(jax.jacfwd(jax.vmap(f)))(pushes)[..., 0]),
        lambda _: np.diag(jax.jit(jax.jacrev(jax.vmap(f)))(pushes)[..., 0]),
        lambda _: jax.jit(jax.grad(lambda x: jax.lax.map(f, x).sum()))(pushes),
    ]
    for way in ways:
        near(way(PUSH), MOVED)


def test_a_rollout_is_differentiated_up_to_each_reset_and_no_further(env):
    def rewards(push):
        return mjxctrl.rollout(env, KEY, lambda _: push, steps=6)[1].reward

    episode = np.cumsum([0, MOVED, MOVED + COASTED, MOVED + 2 * COASTED])
    for mode in (jax.jacfwd, jax.jacrev):
        near(jax.jit(mode(rewards))(PUSH / 4)[:, 0], [*episode, *episode[:3]])


def test_by_the_state_and_by_the_model(env):
    state, _ = env.reset(KEY)

    def moved(speed, mass, gain, damping):
        physics = state.physics.named.data.qvel.at[0].set(speed)
        physics = physics.named.model.body_mass.at[["cart"]].multiply(mass).set_const()
        physics = physics.named.model.actuator_gainprm.at[0, 0].set(gain)
        physics = physics.named.model.dof_damping.at[0].set(damping)
        return reward(env, state.replace(physics=physics))(PUSH)

    found = jax.jit(jax.grad(moved, range(4)))(0.0, 1.0, 1.0, 0.0)
    near(found, [0.1, -MOVED, MOVED, -(0.01**3) * 220])


def test_step_forward_and_kinematics_of_physics(env):
    physics = env.reset(KEY)[0].physics

    def results(x):
        moved = physics.replace(data=physics.data.replace(qpos=x[:1], ctrl=x[1:]))
        height = moved.kinematics().named.data.xpos["cart", "z"]
        return jnp.array([height, moved.forward().data.qacc[0], moved.step(10).data.qpos[0]])

    for mode in (jax.jacfwd, jax.jacrev):
        near(jax.jit(mode(results))(np.ones(2, np.float32)), [[1, 0], [0, 1], [1, MOVED]])


def test_a_failed_environment_gives_zero_and_spoils_no_other(env):
    state, _ = env.reset(KEY)

    def total(gain, pushes, speeds):
        def one(push, speed):
            physics = state.physics.named.model.actuator_gainprm.at[0, 0].set(gain)
            start = state.replace(physics=physics.named.data.qvel.at[0].set(speed))
            _, timestep = env.step(start, push)
            return timestep.reward + timestep.observation["z"][0]

        return jax.vmap(one)(pushes, speeds).sum()

    given = 1.0, np.float32([[1], [np.nan], [1], [1]]), np.float32([0, 0, np.nan, 1e30])
    for mode in (jax.jacfwd, jax.jacrev):
        gain, pushes, speeds = jax.jit(mode(total, range(3)))(*given)
        near(gain, 2 * MOVED)
        near(pushes[:, 0], [2 * MOVED, 0, 0, 0])
        near(speeds, [0.2, 0, 0, 0])


def test_through_wrappers(env):
    scaled = wrappers.ActionScale(wrappers.ActionRepeat(env, 2))
    wrapped = wrappers.EpisodeStatistics(wrappers.FrameStack(scaled, 2))
    found = jax.jit(jax.grad(reward(wrapped, wrapped.reset(KEY)[0])))(PUSH / 8)
    near(found, 2 * (3 * MOVED + COASTED))


def test_a_backward_pass_keeps_states_and_nothing_from_inside_a_step():
    def kept(steps, control_timestep):
        env = mjxctrl.Env(Slide(), control_timestep=control_timestep)

        def total(push):
            return mjxctrl.rollout(env, KEY, lambda _: push, steps=steps)[1].reward.sum()

        pullback = jax.eval_shape(lambda x: jax.vjp(total, x)[1], PUSH)
        return sum(x.size for x in jax.tree.leaves(pullback))

    assert kept(10, 0.01) == kept(10, 1.0)
    assert kept(100, 0.01) <= 10 * kept(10, 0.01)


def test_a_continued_state_runs_past_the_time_limit():
    env = slider(time_limit=0.1)
    state, timestep = env.step(env.reset(KEY)[0], PUSH)
    assert timestep.last()
    assert env.step(state, PUSH)[1].first()
    near(env.step(state.continued(), PUSH)[1].reward, 2 * MOVED + COASTED)


@pytest.mark.parametrize("mode", [jax.grad, jax.jacfwd])
def test_the_mujoco_backend_names_those_that_have_derivatives(mode):
    env = slider("mujoco")
    with pytest.raises(ValueError, match=r'mujoco backend has no derivatives. Use backend="mjx"'):
        mode(reward(env, env.reset(KEY)[0]))(PUSH)


def test_a_second_derivative_is_refused():
    env = slider("mjx")
    f = reward(env, before_first(env, KEY)[0])
    with pytest.raises(ValueError, match="first derivatives only"):
        jax.eval_shape(jax.hessian(f), PUSH)


def test_a_derivative_by_the_terrain_is_refused():
    hills = '<asset><hfield name="hills" nrow="2" ncol="2" size="1 1 1 1"/></asset><worldbody>'
    env = slider("mjx", XmlTask(SLIDER.replace("<worldbody>", hills)))
    physics = before_first(env, KEY)[0].physics

    def height(x):
        return physics.named.model.hfield_data.at[:].set(x).step().data.qpos[0]

    with pytest.raises(ValueError, match="derivative by hfield_data"):
        jax.eval_shape(jax.grad(height), 0.0)


@pytest.mark.parametrize("name", quick_only(mjxctrl.names("suite"), ["humanoid/run"]))
def test_rewards_and_observations_have_finite_gradients_at_rest(name):
    env = mjxctrl.load(name, backend="mujoco")
    physics = before_first(env, KEY)[0].physics
    fields = {x.name: getattr(physics.data, x.name) for x in dataclasses.fields(physics.data)}
    reals = {k: x for k, x in fields.items() if getattr(x, "dtype", None) == np.float32}

    def total(reals):
        moved = physics.replace(data=physics.data.replace(**reals))
        return env.task.reward(moved).sum() + sum(map(jnp.sum, env.task.observe(moved).values()))

    assert all(np.isfinite(x).all() for x in jax.jit(jax.grad(total))(reals).values())


def test_a_norm_and_the_sigmoids_have_finite_derivatives_everywhere():
    near(jax.jacrev(norm)(jnp.array([[0.0, 0.0], [3.0, 4.0]])).sum(0), [[0, 0], [0.6, 0.8]])
    for sigmoid in "gaussian hyperbolic long_tail reciprocal tanh_squared cosine linear".split():
        slope = jax.grad(functools.partial(tolerance, margin=1, sigmoid=sigmoid))
        assert np.isfinite(jax.vmap(slope)(jnp.array([0, 1e-9, 1, 1e3]))).all()
