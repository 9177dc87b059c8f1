import json
import socket
import subprocess
import sys

import numpy as np
import pytest

from mjxctrl import agents
from tests.agents import tiny
from tests.test_package import python

# The devices must hold equal weights, and different halves of the environments and the replay.
SCRIPT = """
import jax, numpy as np
from mjxctrl.agents.algorithms import presets
from mjxctrl.agents.interface import Interface
from mjxctrl.agents.training.loop import Loop
from tests.agents import tiny
from tests.slider import slider

env = slider(BACKEND, time_limit=0.6)
loop = Loop(env, presets.build(AGENT, Interface.of(env), tiny.SETTINGS[AGENT]), seed=0)
carry = loop.start()
for i in range(4):
    carry, losses = loop.iterate(carry, i)

def parts(x):
    return [np.asarray(shard.data) for shard in x.addressable_shards]

assert losses["critic_loss"] > 0
for x in jax.tree.leaves((carry.learner, carry.normalizer)):
    np.testing.assert_array_equal(*parts(x))
assert carry.normalizer.seen == 80
goals = carry.actors.timestep.observation["goal"]
replay = getattr(carry.replay, "replay", carry.replay)
for x in [goals, *(replay and [replay.steps.action])]:
    a, b = parts(x)
    assert a.size == x.size // 2 and (a != b).any()
"""


@pytest.mark.parametrize(
    ("agent", "backend"),
    [
        ("d4pg", "mjx"),
        pytest.param("sac", "kernel", marks=pytest.mark.sweep),
        pytest.param("dsac", "mujoco", marks=pytest.mark.sweep),
        pytest.param("a3c", "mujoco", marks=pytest.mark.sweep),
        pytest.param("ppo", "mujoco", marks=pytest.mark.sweep),
    ],
)
def test_devices_share_the_environments_and_agree_on_the_weights(agent, backend):
    python("-c", f"AGENT, BACKEND = {agent!r}, {backend!r}{SCRIPT}", JAX_NUM_CPU_DEVICES="2")


@pytest.mark.sweep
def test_two_hosts_train_as_two_devices_do(tmp_path, monkeypatch):
    """The second run would find the first one's programs in JAX's cache."""
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = ["-m", "mjxctrl", "train", "pendulum/swingup", "--backend=mujoco", "--json"]
    command += [*tiny.flags("sac"), "--resume"]
    python(*command, "--steps=60", "--out", tmp_path / "devices", JAX_NUM_CPU_DEVICES="2")
    for steps in (20, 60):
        together = [f"--steps={steps}", "--out", tmp_path / "hosts", "--coordinator", address]
        hosts = [
            subprocess.Popen(
                [sys.executable, *command, *together, "--hosts=2", f"--host={i}"],
                stdout=subprocess.PIPE,
            )
            for i in range(2)
        ]
        try:
            printed = [host.communicate(timeout=600)[0] for host in hosts]
        finally:
            for host in hosts:
                host.kill()
        assert [host.returncode for host in hosts] == [0, 0]
        assert json.loads(printed[0])["runs"][0]["steps"] == steps
    on_devices, on_hosts = tiny.saved(tmp_path / "devices"), tiny.saved(tmp_path / "hosts")
    for key, expected in on_devices.items():
        np.testing.assert_array_equal(on_hosts[key], expected, key)
    assert np.isfinite(agents.load_policy(tmp_path / "hosts")(np.zeros(3)))
