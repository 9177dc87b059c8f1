"""file.py:name and robot.xml on the command line."""

import json
import sys

import pytest

from tests.agents import tiny

CODE = """
import dataclasses
import mjxctrl

@dataclasses.dataclass(frozen=True)
class Lean(mjxctrl.suite.pendulum.SwingUp):
    def reward(self, physics):
        return 0.5 + 0 * physics.data.time

task, registered = Lean(), Lean()
mjxctrl.register("mine/lean", registered, time_limit=0.08)
env = mjxctrl.Env(Lean(), time_limit=0.1, backend="mujoco")
wrapped = mjxctrl.wrappers.ActionRepeat(env, 2)
other = mjxctrl.load("cartpole/swingup", backend="mujoco")

def make(backend="mujoco"):
    return mjxctrl.wrappers.ActionRepeat(mjxctrl.Env(Lean(), time_limit=0.12, backend=backend), 2)

def needy(size):
    pass
"""


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    (tmp_path / "my_lean.py").write_bytes(CODE.replace("\n", "\r\n").encode())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    yield
    sys.modules.pop("my_lean", None)


@pytest.mark.parametrize(
    ("task", "backend", "length"),
    [
        ("my_lean.py:task", "mjx", None),
        ("my_lean.py:Lean --backend mujoco", "mujoco", None),
        ("my_lean.py:registered", "mjx", 4),
        ("my_lean.py:mine/lean", "mjx", 4),
        ("my_lean:env", "mujoco", 5),
        ("my_lean.py:env --backend mjx", "mjx", 5),
        ("my_lean.py:make --backend mjx", "mjx", 3),
    ],
)
def test_a_task_an_env_or_a_function_stands_for_an_id(run, task, backend, length):
    status, out, err = run(f"info {task} --json")
    assert status == 0, err
    assert [json.loads(out)[x] for x in ("backend", "episode_length")] == [backend, length]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("absent.py:env", "There is no file"),
        ("absent.module:env", "There is no module"),
        (":env", "There is no module"),
        ("my_lean.py:wraped", "Did you mean 'wrapped'"),
        ("my_lean.py:needy", "Give its arguments defaults"),
        ("my_lean.py:dataclasses", "gives module"),
        ("my_lean.py:wrapped --backend mjx", "has a `backend` argument"),
        ("absent.xml", "There is no file"),
    ],
)
def test_a_bad_reference_says_why(run, task, message):
    status, out, err = run(f"info {task}")
    assert (status, out, message in err) == (2, "", True), err


def test_a_run_of_ones_own_task_is_scored_only_with_the_code_that_is_named(run, tmp_path):
    train = f"--out run {' '.join(tiny.flags('sac'))}"
    assert run(f"train my_lean.py:make --steps 20 {train}")[0] == 0
    status, _, err = run("eval run")
    assert (status, "trained on my_lean.py:make" in err, "--task" in err) == (2, True, True)
    assert "other observations" in run("eval run --task my_lean.py:other")[2]
    status, out, err = run("eval run --task my_lean.py:make --episodes 2 --json")
    assert (status, json.loads(out)["mean_return"]) == (0, 3), err
    assert "finished" in run(f"train ./my_lean.py:make --steps 20 --resume {train}")[2]


def test_info_on_a_model_says_which_backends_take_it(run, tmp_path):
    xml = """<mujoco><option solmix="series"/>
      <worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>"""
    (tmp_path / "Robot.XML").write_text(xml)
    backends = json.loads(run("info Robot.XML --json")[1])["backends"]
    assert [backends[x]["accepts"] for x in ("mjx", "kernel", "mujoco")] == [False, False, True]
    assert 'solmix="series". Use "average"' in run("info Robot.XML")[1]
    (tmp_path / "broken.xml").write_text("<mujoco><worldbdy/></mujoco>")
    assert "MuJoCo cannot load broken.xml" in run("info broken.xml")[2]
