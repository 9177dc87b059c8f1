import re

import jax
import numpy as np
import pytest

import mjxctrl
from tests.parity import bounds, oracle
from tests.support import SIBLINGS, every_task, quick_only, relative_error

SUITE = mjxctrl.names("suite")
ON_FAST_BACKENDS = every_task("mjx") + every_task("kernel")
# The mujoco backend computes in float64 either way, so a few tasks show what rounding does.
ONLY_IN_FLOAT64 = set(SUITE) - {"manipulator/insert_peg", "point_mass/hard", "walker/walk"}

SIMPLE_CONTACTS = "acrobot cartpole cheetah hopper humanoid pendulum reacher walker".split()

# Here C finds many contacts by a search that stops early, and that error is most of the difference.
SEARCHED = {"quadruped/escape": 1e-2} | {x: 1e-4 for x in SUITE if x.startswith("dog/")}


def measure(name, backend):
    """Holds each moment to its own bounds, and gives the median and 95th percentile over all."""
    errors = oracle.step_errors(name, backend)
    bounds.check(name, backend, errors, oracle.transitions(name, converged=False).moments)
    return np.quantile(errors, [0.5, 0.95])


@pytest.mark.parametrize(("name", "backend"), every_task("mujoco") + ON_FAST_BACKENDS)
def test_one_step_in_float64(name, backend, float64):
    is_searched = backend != "mujoco" and name in SEARCHED
    assert measure(name, backend)[1] < (SEARCHED[name] if is_searched else 1e-6)
    if is_searched:
        # Even then a normal is only as good as the root of tolerance / size, which is about 1e-6.
        assert np.quantile(oracle.step_errors(name, backend, converged=True), 0.95) < 1e-5


@pytest.mark.parametrize(
    ("name", "backend"), every_task("mujoco", slow=ONLY_IN_FLOAT64) + ON_FAST_BACKENDS
)
def test_one_step_in_float32(name, backend):
    promised = (1e-4, 1e-2) if name.split("/")[0] in SIMPLE_CONTACTS else (1e-3, 3e-2)
    np.testing.assert_array_less(measure(name, backend), promised)


@pytest.mark.parametrize(
    ("name", "pair", "share"),
    [
        ("cheetah/run", "ground", 0.5),
        ("hopper/hop", "floor", 0.5),
        ("walker/walk", "floor", 0.5),
        ("humanoid/run", "floor", 0.5),
        ("humanoid_CMU/run", "floor", 0.5),
        ("dog/fetch", "floor", 0.5),
        ("ball_in_cup/catch", "ball cup_part", 0.1),
        ("finger/spin", "fingertip cap", 0.05),
        (
            "manipulator/bring_peg",
            "(thumb|finger).* (blade|guard|pommel)|pommel (thumb|finger|palm)",
            0.1,
        ),
        ("manipulator/insert_peg", "slot", 0.1),
        ("manipulator/insert_ball", "ball cup", 0.1),
        ("stacker/stack_4", "box. box", 0.3),
        ("quadruped/escape", "terrain toe", 0.3),
    ],
)
def test_things_touch_in_the_compared_states(name, pair, share):
    states = oracle.transitions(name, converged=False).touching
    assert np.mean([any(re.search(pair, x) for x in pairs) for pairs in states]) > share


@pytest.mark.parametrize("name", quick_only(SUITE, set(SUITE) - set(SIBLINGS)))
def test_a_whole_episode_on_the_mujoco_backend(name, float64):
    ours, theirs, rng = (
        mjxctrl.load(name, backend="mujoco"),
        oracle.load(name),
        np.random.default_rng(1),
    )
    theirs.reset()
    state, _ = ours.from_mujoco(theirs.physics.model.ptr, theirs.physics.data.ptr)
    actions = np.array([oracle.random_action(theirs, rng) for _ in range(1000)])
    expected = [theirs.step(action) for action in actions]
    _, timesteps = jax.lax.scan(ours.step, state, actions)
    assert (
        relative_error(oracle.outcomes(timesteps), list(map(oracle.outcome, expected))).max() < 1e-9
    )
    np.testing.assert_array_equal(timesteps.step_type, [x.step_type for x in expected])
    np.testing.assert_array_equal(timesteps.discount, [x.discount for x in expected])


def test_float32_does_not_drift_on_the_mujoco_backend():
    ours, theirs = mjxctrl.load("walker/walk", backend="mujoco"), oracle.load("walker/walk")
    theirs.reset()
    state, _ = ours.from_mujoco(theirs.physics.model, theirs.physics.data)
    actions = np.random.default_rng(0).uniform(-1, 1, (1000, 6)).astype(np.float32)
    for action in actions:
        theirs.step(action)
    state, _ = jax.lax.scan(ours.step, state, actions)
    np.testing.assert_array_equal(ours.to_mujoco(state)[1].qpos, theirs.physics.data.qpos)
