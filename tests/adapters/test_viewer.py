"""Drives the real viewer on a virtual screen."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.test_package import ROOT, python

SPY = """
import json
def policy(observation):
    with open("seen", "a") as file:
        sine, speed = observation["orientation"][1], observation["velocity"]
        print(json.dumps([sine.item(), speed.item()]), file=file)
    return [0.0]
"""


@pytest.fixture
def screen():
    read, write = os.pipe()
    command = ["Xvfb", "-displayfd", str(write), "-screen", "0", "640x480x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, pass_fds=[write], stderr=subprocess.DEVNULL) as server:
        os.close(write)
        with open(read) as pipe:
            yield {
                "DISPLAY": f":{pipe.readline().strip()}",
                "MUJOCO_GL": "",
                "PYOPENGL_PLATFORM": "",
            }
        server.terminate()


def test_pause_step_and_reset(screen, tmp_path):
    (tmp_path / "spy.py").write_text(SPY)
    (tmp_path / "seen").touch()
    environment = os.environ | screen

    def seen():
        return [json.loads(line) for line in (tmp_path / "seen").read_text().splitlines()]

    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            assert viewer.poll() is None
            time.sleep(0.1)

    def is_still():
        before = len(seen())
        time.sleep(2)
        return len(seen()) == before

    def press(key):
        subprocess.run(
            ["xdotool", "mousemove", "200", "200", "key", key], env=environment, check=True
        )

    command = [
        sys.executable,
        "-m",
        "mjxctrl",
        "view",
        "pendulum/swingup",
        "--policy",
        "spy:policy",
    ]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as viewer:
        try:
            wait_for(lambda: len(seen()) > 5)
            press("space")
            wait_for(is_still)
            paused_at = len(seen())
            press("Right")
            wait_for(lambda: len(seen()) == paused_at + 1 and is_still())
            assert seen()[-1][1] != 0
            press("BackSpace")
            wait_for(is_still)
            press("Right")
            wait_for(lambda: len(seen()) == paused_at + 2)
            assert seen()[-1][1] == 0  # At rest, and at an angle that is new.
            assert seen()[-1][0] not in (0, seen()[0][0])
        finally:
            viewer.kill()


def test_gymnasiums_human_mode(screen):
    script = """
import gymnasium, mjxctrl
options = {"render_mode": "human", "backend": "mujoco"}
for make in (gymnasium.make, gymnasium.make_vec):
    env = make("mjxctrl/pendulum-swingup-v0", **options)
    env.reset()
    env.step(env.action_space.sample())
    assert env.unwrapped._window.handle.is_running()
    assert env.unwrapped._window.data.time > 0
    env.close()
"""
    python("-c", script, **screen)


def test_without_a_display_the_error_is_one_line():
    command = [sys.executable, "-m", "mjxctrl", "view", "pendulum/swingup"]
    environment = os.environ | {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
    done = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "no display" in done.stderr


def test_launch_runs_a_wrapped_environment_through_its_episodes(screen):
    script = """
from mjxctrl import suite, viewer
from mjxctrl.suite.wrappers import action_scale

def load():
    return action_scale.Wrapper(suite.load("pendulum", "swingup", {"time_limit": 0.04}), 0, 1)

def policy(timestep):
    print(timestep.step_type.name, flush=True)
    if len(seen := globals().setdefault("seen", [])) == 3:
        raise SystemExit
    return seen.append(timestep) or [1.0]

viewer.launch(load, policy, title="Pendulum")
"""
    assert python("-c", script, **screen).stdout.split() == ["FIRST", "MID"] * 2
