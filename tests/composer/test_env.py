import re

import chex
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl import Status
from mjxctrl.composer.initializers.sampling import random_joints, resample
from mjxctrl.physics.transforms.platforms import as_on_accelerator
from mjxctrl.physics.transforms.subsets import Parallelism, where_needed
from tests.slider import KEY, PUSH, SLIDER, Slide, each_backend, slider
from tests.support import take


@each_backend
def test_termination_has_discount_zero_and_is_followed_by_a_new_episode(backend):
    state, timesteps = mjxctrl.rollout(slider(backend), KEY, lambda _: PUSH, steps=5)
    np.testing.assert_array_equal(timesteps.step_type, [0, 1, 1, 2, 0, 1])
    np.testing.assert_array_equal(timesteps.discount, [1, 1, 1, 0, 1, 1])
    goal = timesteps.observation["goal"]
    assert goal[0] == goal[3] != goal[4]
    np.testing.assert_allclose(state.metrics["speed"], 0.1, rtol=1e-5)


@each_backend
@pytest.mark.parametrize("speed", [np.nan, 1e12])
def test_divergence_ends_the_episode_with_a_finite_observation(
    backend, speed, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # C MuJoCo logs its warning to a file.
    env = slider(backend)
    state, _ = env.reset(KEY)
    state, last = env.step(
        state.replace(physics=state.physics.named.data.qvel.at[0].set(speed)), PUSH
    )
    assert state.status == Status.DIVERGED
    assert (last.last(), last.reward, last.discount) == (True, 0, 0)
    assert np.isfinite(last.observation["z"]).all()
    state, first = env.step(state, PUSH)
    assert (first.first(), state.status) == (True, 0)


@each_backend
def test_nested_vmap_and_any_batch_size_agree_with_no_vmap(backend):
    env = slider(backend, time_limit=0.2)
    keys = jax.random.split(KEY, (2, 35))

    def run(key):
        return mjxctrl.rollout(env, key, steps=4)[1]

    nested = jax.jit(jax.vmap(jax.vmap(run)))(keys)
    for index in [(0, 0), (1, 34)]:
        alone = run(keys[index])
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), take(nested, index), alone
        )


def test_one_state_can_be_stepped_with_a_batch_of_actions():
    env = slider()
    state, _ = env.reset(KEY)
    states, _ = jax.vmap(env.step, (None, 0))(state, jnp.array([[1.0], [-2.0]]))
    np.testing.assert_allclose(states.metrics["speed"], [0.1, -0.2], rtol=1e-5)


@pytest.mark.parametrize(
    ("resetting", "parallelism", "groups"),
    [
        *(
            (n, Parallelism.LANES, groups)
            for n, groups in {0: 0, 1: 1, 64: 1, 65: 2, 500: 8}.items()
        ),
        (32, Parallelism.HOST, 2),
        (1, Parallelism.THREADS, 1),
    ],
)
def test_resets_cost_in_proportion_to_the_environments_that_reset(resetting, parallelism, groups):
    calls = []

    def compute(x):
        jax.debug.callback(lambda: calls.append(1))
        return -x

    needed = np.random.default_rng(0).permutation(500) < resetting
    x = jnp.arange(500.0)
    result = jax.vmap(lambda needed, x: where_needed(needed, compute, x, x, parallelism))(needed, x)
    np.testing.assert_array_equal(result, np.where(needed, -x, x))
    jax.effects_barrier()
    assert len(calls) == groups


@pytest.mark.parametrize(
    ("parallelism", "platform", "size"),
    [
        (Parallelism.LANES, "cpu", 64),
        (Parallelism.LANES, "cuda", 1024),
        (Parallelism.THREADS, "cuda", 1024),
        (Parallelism.HOST, "cuda", 125),
    ],
)
def test_resets_are_grouped_for_the_platform_that_is_lowered_for(parallelism, platform, size):
    each = jax.vmap(lambda x: where_needed(x > 0, jnp.sin, x, x, parallelism))
    program = jax.jit(each).trace(np.zeros(2000)).lower(lowering_platforms=(platform,)).as_text()
    assert re.findall(r"stablehlo.sine .* tensor<(\d+)xf32>", program) == [str(size)]


def test_what_is_computed_where_needed_may_close_over_a_tracer():
    def scale(factor, xs):
        return jax.vmap(lambda x: where_needed(x > 0, lambda y: factor * y, x, x))(xs)

    np.testing.assert_array_equal(jax.jit(scale)(3.0, np.array([-1.0, 2, 5])), [-1, 6, 15])


@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_a_start_is_not_drawn_on_a_step_that_needs_none(shape):
    draws = []

    class Counted(Slide):
        def initialize(self, physics, key):
            height = jax.pure_callback(
                lambda x: draws.append(1) or x, physics.data.qpos, jax.random.uniform(key, (1,)),
                vmap_method="expand_dims",
            )  # fmt: skip
            return physics.named.data.qpos.at[:].set(height)

    def run(key):
        return mjxctrl.rollout(slider(task=Counted()), key, lambda _: 0 * PUSH, steps=5)

    jax.block_until_ready(jax.jit(jax.vmap(run) if shape else run)(jax.random.split(KEY, shape)))
    assert len(draws) == 1


@each_backend
def test_a_users_model_edit_takes_effect_and_outlasts_the_episode(backend):
    env = slider(backend, time_limit=0.1)
    state, _ = env.reset(KEY)
    state = state.replace(physics=state.physics.named.model.actuator_gear.at[0, 0].set(2.0))
    state, _ = jax.lax.scan(env.step, state, np.ones((3, 1)))
    np.testing.assert_allclose(state.metrics["speed"], 0.2, rtol=1e-5)


def test_exhausted_sampling_raises_a_flag_and_the_episode_goes_on():
    class Impossible(Slide):
        def initialize(self, physics, key):
            return resample(physics, key, random_joints, lambda x: x.data.qpos[0] > 99, tries=3)

    env = slider(task=Impossible())
    state, timestep = env.step(env.reset(KEY)[0], PUSH)
    assert (state.status, timestep.mid()) == (Status.SAMPLING_EXHAUSTED, True)


def test_observations_keep_their_order_when_flattened():
    (_, parts), (_, flat) = slider().reset(KEY), slider(flat_observation=True).reset(KEY)
    assert list(parts.observation) == ["z", "goal"]
    np.testing.assert_array_equal(
        flat.observation["observations"], np.hstack([*parts.observation.values()])
    )


def test_raw_and_typed_keys_and_a_second_load_give_the_same_state():
    chex.assert_trees_all_equal(slider().reset(jax.random.PRNGKey(0)), slider().reset(KEY))


@each_backend
def test_a_round_trip_through_mujoco(backend):
    env = slider(backend)
    state, before = env.step(env.reset(KEY)[0], PUSH)
    model, data = env.to_mujoco(state)
    assert data.site("goal").xpos[0] == before.observation["goal"]
    again, first = env.from_mujoco(model, data)
    assert first.first()
    chex.assert_trees_all_equal(first.observation, before.observation)
    chex.assert_trees_all_equal(env.step(again, PUSH)[1], env.step(state, PUSH)[1])


def test_misuse_is_explained():
    env = mjxctrl.load("walker/walk", backend="mujoco")
    state, timestep = env.reset(KEY)
    for action in (0.0, np.zeros(1), np.zeros((1, 6))):
        with pytest.raises(ValueError, match=r"must have shape \(6,\)"):
            env.step(state, action)
    with pytest.raises(ValueError, match=r"state, timestep = env\.reset"):
        env.step((state, timestep), np.zeros(6))
    with pytest.raises(ValueError, match=r"jax.vmap\(env.step\)"):
        env.step(jax.tree.map(lambda x: x[None], state), np.zeros((1, 6)))
    with pytest.raises(ValueError, match="another model or backend"):
        slider().step(state, PUSH)
    other = mujoco.MjModel.from_xml_string(SLIDER)
    with pytest.raises(ValueError, match="nq = 1, and the task's has 9"):
        env.from_mujoco(other, mujoco.MjData(other))
    with pytest.raises(ValueError, match="how many `steps`"):
        mjxctrl.rollout(slider(), KEY)


@pytest.mark.parametrize("tuned", [True, False])
def test_physics_never_uses_reduced_precision_products(tuned):
    env = mjxctrl.load("pendulum/swingup", tuned=tuned)
    with jax.default_matmul_precision("bfloat16"), as_on_accelerator():
        state, _ = jax.eval_shape(env.reset, KEY)
        text = jax.jit(env.step).lower(state, PUSH).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


def test_an_observable_image_stays_out_of_a_flat_observation():
    class Sighted(Slide):
        observables = {  # noqa: RUF012
            "eye": mjxctrl.Observable(lambda _: np.full((2, 4, 3), 7, np.uint8)),
            "grid": mjxctrl.Observable(lambda _: np.ones((1, 1, 3))),
        }

    _, timestep = slider(task=Sighted(), flat_observation=True).reset(KEY)
    found = [(name, x.shape, x.dtype) for name, x in timestep.observation.items()]
    assert found == [("observations", (5,), np.float32), ("eye", (2, 4, 3), np.uint8)]
    space = mjxctrl.adapters.to_gymnasium(slider(task=Sighted())).observation_space
    assert (space["observations"].shape, space["eye"].dtype) == ((5,), np.uint8)
