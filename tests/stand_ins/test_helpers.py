"""The stateful wrappers, and the NumPy helpers, beside dm_control's."""

import copy

import numpy as np
import pytest
from dm_control.suite.wrappers import action_noise as their_noise
from dm_control.suite.wrappers import action_scale as their_scale
from dm_control.utils import rewards as their_rewards
from dm_control.utils import transformations as theirs
from hypothesis import given
from hypothesis import strategies as st

from mjxctrl import adapters, rewards, wrappers
from mjxctrl.suite.wrappers import action_noise, action_scale, mujoco_profiling, pixels
from mjxctrl.utils import rewards as our_rewards
from mjxctrl.utils import transformations as ours
from tests.slider import slider

SEEDS = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def pure():
    return slider()


@pytest.mark.parametrize(
    ("modules", "arguments"),
    [
        ((action_scale, their_scale), (0, 5)),
        ((action_scale, their_scale), (np.float32([-1]), np.float32(1))),
        ((action_noise, their_noise), (0.4,)),
    ],
)
def test_actions_are_changed_as_by_dm_controls_wrappers(modules, arguments, pure):
    def program(module):
        env = module.Wrapper(adapters.to_dm_env(pure, seed=0), *arguments)
        controls = []
        for action in np.linspace(0, 1, 8)[:, None]:
            env.reset()
            env.step(action)
            controls.append(env.physics.control())
        return env.action_spec(), controls

    (our_spec, our_controls), (their_spec, their_controls) = map(program, modules)
    assert our_spec == their_spec
    np.testing.assert_allclose(our_controls, their_controls, rtol=1e-15)


def test_the_profile_counts_each_episodes_substeps_and_a_copy_keeps_its_wrappers(pure):
    env = mujoco_profiling.Wrapper(action_scale.Wrapper(adapters.to_dm_env(pure), 0, 1))
    for _ in range(2):
        assert env.reset().observation["step_timing"].tolist() == [0, 0]
        seconds, substeps = env.step([0.5]).observation["step_timing"]
        assert (0 < seconds < 1, substeps) == (True, 10)
    assert copy.deepcopy(env).step([0.5]).observation["step_timing"][1] == 20


def test_misuse_of_a_wrapper_names_the_cause(pure):
    env = adapters.to_dm_env(pure)
    with pytest.raises(ValueError, match="minimum < maximum"):
        action_scale.Wrapper(env, 1, 1)
    with pytest.raises(ValueError, match=r"shape \(1,\)"):
        action_scale.Wrapper(env, -1, 1).step(0.0)
    with pytest.raises(ValueError, match="0 or more"):
        action_noise.Wrapper(env, -1)
    with pytest.raises(ValueError, match="already an observation 'z'"):
        pixels.Wrapper(env, pixels_only=False, observation_key="z")
    env = mujoco_profiling.Wrapper(adapters.to_dm_env(wrappers.ActionRepeat(pure, 2)))
    env.reset()
    with pytest.raises(ValueError, match="timer is empty"):
        env.step([0])


@given(SEEDS, st.sampled_from(list(rewards._SIGMOIDS)), st.sampled_from([0, 0.3, 4]))
def test_tolerance_is_dm_controls_in_float64(seed, sigmoid, margin):
    rng = np.random.default_rng(seed)
    x, options = rng.normal(size=9), ((-np.inf, rng.normal()), margin, sigmoid, rng.uniform())
    expected = their_rewards.tolerance(x, *options)
    np.testing.assert_allclose(
        our_rewards.tolerance(x, *options), expected, atol=1e-14, strict=True
    )
    assert type(our_rewards.tolerance(float(x[0]), *options)) is float


@given(SEEDS, st.sampled_from(["XYZ", "XYX", "ZYX", "XZY", "YZX", "ZXY", "YXZ"]))
def test_every_transformation_is_dm_controls(seed, ordering):
    rng = np.random.default_rng(seed)
    quats, vector = rng.normal(size=(2, 5, 4)), rng.uniform(-3, 3, 3)
    quats /= np.linalg.norm(quats, axis=-1, keepdims=True)
    quat, matrix = quats[0, 0], theirs.quat_to_mat(quats[0, 0])
    calls = dict.fromkeys(("quat_conj", "quat_inv", "quat_log"), (quats[0],))
    calls |= dict.fromkeys(("quat_mul", "quat_diff", "quat_dist"), quats)
    calls |= dict.fromkeys(("quat_to_axisangle", "quat_to_mat"), (quat,))
    calls |= {f"rotation_{x}_axis": (vector, x == "y") for x in "xyz"}
    calls |= {
        "quat_rotate": (quat, vector),
        "axisangle_to_quat": (2 * vector,),
        "mat_to_quat": (matrix,),
        "euler_to_rmat": (quats[0, :, :3], ordering, True),
        "euler_to_quat": (vector, ordering),
        "rmat_to_euler": (matrix[:3, :3], ordering),
        "quat_to_euler": (quat, ordering),
        "rotation_matrix_2d": (vector[0],),
    }
    assert set(calls) == set(ours.__all__)
    for name, arguments in calls.items():
        a, b = (getattr(x, name)(*arguments) for x in (ours, theirs))
        np.testing.assert_allclose(a, b, atol=1e-8, err_msg=name, strict=True)
