import unittest

import numpy as np
import pytest
from dm_control import suite as dm_suite
from dm_env import test_utils

from mjxctrl import adapters, suite, wrappers
from tests.parity import oracle
from tests.slider import SLIDER, slider


class TestAsDmEnv(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return suite.load("hopper", "hop", {"time_limit": 0.1})


class TestWrappedAsDmEnv(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return adapters.to_dm_env(wrappers.FrameStack(slider(time_limit=0.3), 2))


def test_the_lists_are_dm_controls():
    for name in filter(str.isupper, suite.__all__):
        assert getattr(suite, name) == getattr(dm_suite, name)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (("hopper", "hop"), {"flat_observation": True}),
        (("reacher", "easy"), {"n_sub_steps": 3}),
        (("cartpole", "swingup"), {"control_timestep": 0.04}),
    ],
)
def test_the_same_program_gives_the_same_episode(task, options):
    def program(module):
        env = module.load(*task, {"time_limit": 1.2, "random": 1}, options)
        env.reset()
        if task[0] == "reacher":
            env.physics.named.model.geom_pos["target", ["x", "y"]] = 0.1, 0.2
            env.physics.named.model.geom_size["target", 0] = 0.1
        env.physics.model.opt.gravity[2] = -3
        with env.physics.reset_context():
            env.physics.set_state(np.linspace(0, 0.3, len(env.physics.get_state())))
        spec, rng = env.action_spec(), np.random.default_rng(0)
        steps = [env.step(rng.uniform(spec.minimum, spec.maximum))]
        while not steps[-1].last():
            steps.append(env.step(rng.uniform(spec.minimum, spec.maximum)))
        assert env.step(None).first()
        return (
            env.control_timestep(),
            env.observation_spec(),
            np.array([*map(oracle.outcome, steps)]),
        )

    ours, theirs = program(suite), program(dm_suite)
    assert ours[:2] == theirs[:2]
    np.testing.assert_allclose(ours[2], theirs[2], atol=1e-12)


def test_a_seed_fixes_the_sequence_of_starts():
    def starts(random):
        env = suite.load("pendulum", "swingup", {"random": random})
        return [env.reset().observation["orientation"][0] for _ in range(2)]

    assert starts(1) == starts(1) != starts(2)
    assert starts(np.random.RandomState(1)) == starts(np.random.RandomState(1))
    assert len({*starts(None), *starts(None)}) == 4


@pytest.mark.parametrize("backend", ["mujoco", "mjx"])
def test_edits_take_effect_and_failure_raises(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # C MuJoCo logs its warning to a file.
    env = adapters.to_dm_env(slider(backend))
    env.physics.named.model.body_mass["cart"] = 1
    env.reset()
    env.physics.named.data.qpos["rail"] = 2
    assert env.step([1]).observation["z"] == pytest.approx(2.0055)
    assert env.physics.time() == pytest.approx(0.1)
    with pytest.raises(ValueError, match=r"shape \(1,\)"):
        env.step(0.0)
    with pytest.raises(suite.PhysicsError, match="not finite"):
        env.step([np.nan])
    assert env.step([0]).first()
    env.physics.data.qvel[0] = 1e12
    with pytest.raises(suite.PhysicsError):
        env.step([0])
    assert env.step([0]).first()


def test_an_edit_that_mjx_cannot_follow_is_refused():
    env = adapters.to_dm_env(slider("mjx"))
    env.reset()
    env.physics.model.opt.gravity[2] = -1  # The one option that it can follow.
    env.step([0])
    assert env.physics.data.qvel[0] == pytest.approx(-0.1)
    env.physics.model.opt.viscosity = 1
    with pytest.raises(ValueError, match=r"model\.opt cannot reach"):
        env.step([0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("walker", "wlak"), "Did you mean 'walker/walk'"),
        (("walker", "walk", {"random": -1}), "A seed must be"),
        (("walker", "walk", None, {"flat_observations": True}), "Did you mean 'flat_observation'"),
        (("walker", "walk", None, {"n_sub_steps": 2, "control_timestep": 0.005}), "not both"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        suite.load(*arguments)


def test_physics_stands_alone(tmp_path):
    (tmp_path / "model.xml").write_bytes(SLIDER.replace("\n", "\r\n").encode())
    for physics in (
        suite.Physics.from_xml_string(SLIDER),
        suite.Physics.from_xml_path(tmp_path / "model.xml"),
    ):
        with physics.reset_context():
            physics.named.data.qvel["rail"][:] = 1  # A view of the data itself.
        twin = physics.copy()
        physics.step(10)
        assert physics.named.data.xpos["cart", "z"] == pytest.approx(0.1) == physics.time()
        np.testing.assert_array_equal(twin.get_state(), [0, 1])
        assert "cart" in repr(physics.named.data.xpos)
        with pytest.raises(ValueError, match="Did you mean 'cart'"):
            physics.named.data.xpos["car"]
        with pytest.raises(ValueError, match=r"shape \(2,\)"):
            physics.set_state([1.0])
