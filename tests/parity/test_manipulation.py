import jax
import numpy as np
import pytest
from dm_control import manipulation
from scipy import stats

import mjxctrl
from mjxctrl import manipulation as our_manipulation
from tests.parity import bounds, bricks, composed
from tests.parity.bricks import FEATURES, load_theirs
from tests.support import batched, flatten, on_fast_backends, quick_only

NAMES = mjxctrl.names("manipulation")
QUICK = [
    f"manipulation/{x}_features"
    for x in ("lift_large_box", "place_cradle", "reach_site", "stack_2_of_3_bricks_random_order")
]


def test_names_and_tags_are_dm_controls():
    assert (our_manipulation.ALL, our_manipulation.TAGS) == (manipulation.ALL, manipulation.TAGS)
    for tag in manipulation.TAGS:
        expected = manipulation.get_environments_by_tag(tag)
        assert our_manipulation.get_environments_by_tag(tag) == expected


@pytest.mark.parametrize("name", quick_only(NAMES, [*QUICK, "manipulation/place_brick_vision"]))
def test_model_and_specs(name, float64):
    ours, theirs = mjxctrl.load(name, backend="mujoco"), manipulation.load(name.split("/")[1], 0)
    composed.assert_same_specs(ours, theirs)
    theirs = load_theirs(name)
    bricks.reset_as_ours(theirs, ours)
    state, _ = ours.from_mujoco(theirs.physics.model, theirs.physics.data)
    model, expected = ours.to_mujoco(state)[0], theirs.physics.model.ptr
    for kind in ("jaco_arm/", "duplo2x4/", "duplo2x4_2/", "ground"):
        composed.assert_same_physics(model, expected, kind)
    for field in composed.PHYSICAL["geom"].split():  # Those without names too.
        actual = getattr(model, f"geom_{field}")
        np.testing.assert_allclose(actual, getattr(expected, f"geom_{field}"), 1e-10, 1e-12, field)
    np.testing.assert_allclose(model.site_pos, expected.site_pos, atol=1e-12)
    np.testing.assert_allclose(model.body_mass, expected.body_mass, 1e-10)
    np.testing.assert_allclose(model.body_pos, expected.body_pos, atol=1e-12)
    is_seen = (expected.geom_group < 3) & (expected.geom_matid < 0)
    np.testing.assert_array_equal(model.geom_rgba[is_seen], expected.geom_rgba[is_seen])


@pytest.mark.parametrize("name", quick_only(FEATURES, QUICK))
def test_one_step_on_mujoco(name, float64):
    ours, states, actions, expected, moments = bricks.transitions(name)
    _, timesteps = jax.jit(jax.vmap(ours.step))(states, actions)
    errors = composed.errors(jax.device_get(timesteps), expected)
    bounds.check(name, "mujoco", errors, moments)
    np.testing.assert_array_less(errors, 1e-6)
    assert timesteps.reward.max() > 0.1
    if "stack" in name or "reassemble" in name or "place" in name:
        assert timesteps.reward[moments == "stacked"].min() > 0.9


@pytest.mark.parametrize("name", quick_only([x for x in FEATURES if "random" in x], QUICK))
def test_any_brick_may_be_the_fixed_one(name, float64):
    ours, theirs, bottoms = mjxctrl.load(name, backend="mujoco"), load_theirs(name), set()
    for _ in range(4):
        expected = theirs.reset().observation
        bottoms.add(theirs.task._desired_order[0])
        _, timestep = ours.from_mujoco(theirs.physics.model, theirs.physics.data)
        for key, value in timestep.observation.items():
            np.testing.assert_allclose(value, expected[key], atol=1e-6, err_msg=key)
        bricks.stage(theirs, "nearly")
        state, _ = ours.from_mujoco(theirs.physics.model, theirs.physics.data)
        reward = theirs.task.get_reward(theirs.physics)
        assert ours.task.reward(state.physics) == pytest.approx(reward)
    assert len(bottoms) > 1


def is_stable(ours, states, actions, expected):
    """Whether C's own step stays put when the last bits of `qpos` change.

    Where bricks are staged exactly in line it moves by up to 2e-2, so any error there is chance.
    """
    step, data, rng = jax.jit(jax.vmap(ours.step)), states.physics.data, np.random.default_rng(0)

    def nudged():
        qpos = data.qpos * (1 + np.finfo(float).eps * rng.integers(-1, 2, data.qpos.shape))
        physics = states.physics.replace(data=data.replace(qpos=qpos))
        _, timesteps = step(states.replace(physics=physics), actions)
        return composed.errors(jax.device_get(timesteps), expected)

    return np.max([nudged() for _ in range(4)], 0) < 1e-9


def chatter(ours, states, actions, expected):
    """How far C's own step moves when its start is merely rounded to float32."""
    data = states.physics.data
    data = data.replace(qpos=data.qpos.astype(np.float32).astype(float))
    rounded = states.replace(physics=states.physics.replace(data=data))
    _, timesteps = jax.jit(jax.vmap(ours.step))(rounded, actions)
    return np.median(composed.errors(jax.device_get(timesteps), expected))


@pytest.mark.parametrize(("name", "backend"), on_fast_backends(FEATURES))
def test_one_step_on_a_fast_backend(name, backend, precision):
    with jax.enable_x64():
        ours, states, actions, expected, moments = bricks.transitions(name)
        bound = 5 * chatter(ours, states, actions, expected) if "5_bricks" in name else 1e-3
        stable = is_stable(ours, states, actions, expected)
    assert stable.mean() > 0.5
    errors, timesteps = composed.check_step(
        name, backend, states, actions, expected, moments, stable
    )
    assert np.median(errors) < bound
    np.testing.assert_allclose(timesteps.reward, expected[:, -3], atol=1e-2)


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ["reach_site", "place_cradle", "reassemble_5_bricks_random_order"])
def test_the_camera_sees_what_dm_controls_does(kind):
    ours = mjxctrl.load(f"manipulation/{kind}_vision", backend="mujoco")
    theirs = manipulation.load(f"{kind}_vision", 0)
    (expected,) = theirs.reset().observation["front_close"].astype(float)
    state, timestep = ours.from_mujoco(theirs.physics.model, theirs.physics.data)
    assert np.abs(ours.render(state, "front_close", 84, 84) - expected).mean() < 1
    assert np.abs(timestep.observation["front_close"] - expected).mean() < 7


@pytest.mark.parametrize("kind", ["reach_duplo", "lift_brick"])
def test_a_brick_starts_where_dm_controls_settling_ends(kind):
    name = f"manipulation/{kind}_features"
    rest, theirs = mjxctrl.load(name, backend="mujoco").task._rest, load_theirs(name)
    theirs.reset()
    data = theirs.physics.data
    np.testing.assert_allclose([rest.height, rest.speed], [data.qpos[-5], data.qvel[-4]], 1e-6)


@pytest.mark.sweep
@pytest.mark.parametrize("name", FEATURES)
def test_start_distribution_is_dm_controls(name):
    """Kolmogorov-Smirnov on each observed number, and on the arm's angles."""
    ours, theirs, count = batched(name, "mujoco"), load_theirs(name), 256

    def our_starts(seed):
        states, timesteps = ours.reset(seed)
        return np.hstack([states.physics.data.qpos[:, :9], flatten(timesteps.observation)])

    def their_start():
        observation = theirs.reset().observation
        # Rounding decides whether the box touches at once. If not, it is left while it sinks.
        while "large_box" in name and theirs.physics.data.qvel[-4] < 0:
            observation = theirs.reset().observation
        return np.hstack([theirs.physics.data.qpos[:9], *map(np.ravel, observation.values())])

    a = np.vstack([our_starts(seed) for seed in range(2 * count // ours.count)])
    b = np.array([their_start() for _ in range(count)])
    rng = np.random.default_rng(0)  # The jitter hides the rounding of values that starts share.
    a, b = (x + 1e-5 * (1 + np.abs(x)) * rng.normal(size=x.shape) for x in (a, b))
    p_values = stats.ks_2samp(a, b, method="asymp").pvalue
    assert p_values.min() > 1e-3 / len(p_values), f"number {p_values.argmin()} differs"
