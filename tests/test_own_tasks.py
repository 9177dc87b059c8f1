"""A user's task goes wherever a built-in one does."""

import dataclasses
import runpy

import gymnasium
import jax
import numpy as np
import pytest

import mjxctrl
from tests.physics import corpus
from tests.slider import KEY
from tests.support import quick_only
from tests.test_package import ROOT


@dataclasses.dataclass(frozen=True)
class Tilt(mjxctrl.suite.pendulum.SwingUp):
    weight: float = 1.0

    def reward(self, physics):
        return self.weight + 0 * physics.data.time


def test_a_registered_task_loads_by_every_route():
    mjxctrl.register("mine/tilt", Tilt(2.0), control_timestep=0.04, time_limit=0.4)
    env = mjxctrl.load("mine/tilt", backend="mujoco", weight=3.0)
    assert (env.task, env.episode_length, mjxctrl.names()[-1]) == (Tilt(3.0), 10, "mine/tilt")
    assert "mine/tilt" not in mjxctrl.names("suite")
    stateful = mjxctrl.suite.load("mine", "tilt")
    stateful.reset()
    assert stateful.step([0]).reward == 2

    mjxctrl.register("mine/tilt", lambda weight=5.0: Tilt(weight))
    made = gymnasium.make("mjxctrl/mine-tilt-v0")
    made.reset(seed=0)
    assert made.step(np.zeros(1))[1] == 5


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("walker/walk", Tilt(), "built-in.*'mine/walk'"),
        ("tilt", Tilt(), 'like "mine/reach"'),
        ("mine/tilt", "Tilt", "Register a Task"),
    ],
)
def test_a_bad_registration_says_why(name, task, message):
    with pytest.raises(ValueError, match=message):
        mjxctrl.register(name, task)


@pytest.mark.parametrize("backend", quick_only(["mujoco", "mjx"], ["mujoco"]))
def test_the_ant_example_observes_and_rewards_as_gymnasium_does(backend, float64):
    env = runpy.run_path(str(ROOT / "examples/ant.py"))["make"](backend)
    theirs, rng = gymnasium.make("Ant-v5").unwrapped, np.random.default_rng(0)
    observation, _ = theirs.reset(seed=0)
    state, timestep = env.from_mujoco(theirs.model, theirs.data)
    bound, felt = 1e-12 if backend == "mujoco" else 1e-4, 0
    for _ in range(15):
        np.testing.assert_allclose(timestep.observation["observations"], observation, atol=bound)
        action = rng.uniform(-0.3, 0.3, 8)
        observation, reward, terminated, *_ = theirs.step(action)
        state, timestep = env.step(state, action)
        assert (timestep.reward, timestep.last()) == (pytest.approx(reward, abs=bound), terminated)
        felt += observation[27:].any()
    assert felt > 3


def small_quadruped():
    """With the names that the example takes from the Go1."""
    legs = "".join(
        f"""<body pos="{x} {y} 0"><joint name="{name}" axis="0 1 0" damping="1"/>
          <geom name="{name}" size=".03" pos="0 0 -.24"/></body>"""
        for name, x, y in [
            ("FR", 0.2, -0.1),
            ("FL", 0.2, 0.1),
            ("RR", -0.2, -0.1),
            ("RL", -0.2, 0.1),
        ]
    )
    servos = "".join(f'<position joint="{x}" kp="50"/>' for x in ("FR", "FL", "RR", "RL"))
    return f"""<mujoco><worldbody><geom type="plane" size="9 9 1"/>
      <body name="trunk"><freejoint/><geom size=".1"/>{legs}</body></worldbody>
      <actuator>{servos}</actuator>
      <keyframe><key name="home" qpos="0 0 .27 1 0 0 0 0 0 0 0"/></keyframe></mujoco>"""


@pytest.mark.parametrize("robot", quick_only(["small", "Go1"], ["small"]))
def test_the_quadruped_example_stands_on_its_feet(robot, tmp_path, monkeypatch, capsys):
    (path := tmp_path / "scene.xml").write_text(small_quadruped())
    path = path if robot == "small" else corpus.scenes()["menagerie/unitree_go1/scene"]
    monkeypatch.setenv("ROBOT", str(path))
    monkeypatch.setattr(mjxctrl.Env, "episode_length", 20)
    example = runpy.run_path(str(ROOT / "examples/quadruped.py"), run_name="__main__")
    assert "Random actions earn 0." in capsys.readouterr().out
    env = example["make"]("mujoco")
    still = np.zeros(env.action_spec().shape)
    state, timesteps = jax.jit(lambda: mjxctrl.rollout(env, KEY, lambda _: still))()
    assert timesteps.observation["feet_down"][-2].tolist() == [1] * 4
    assert 4.5 <= state.physics.named.model.body_mass["trunk"] <= 6.5
    assert (state.status, timesteps.discount.min()) == (0, 1)
