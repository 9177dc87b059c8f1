import json
import os

import pytest

from mjxctrl.cli import bench
from mjxctrl.physics.backends.kernel import KernelBackend

LINE = "bench pendulum/swingup --envs 24"


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(bench, "_SECONDS", 0.01)


def test_each_backend_is_checked_against_c_and_timed(run):
    status, out, _ = run(f"{LINE} --json")
    results = json.loads(out)
    assert (status, list(results["backends"])) == (0, ["mjx", "kernel", "mujoco"])
    assert results["fastest"] in results["backends"]
    for (timing,) in results["backends"].values():
        assert (timing["envs"], timing["matches"]) == (24, True)
        assert timing["largest_error"] < 1e-5 < timing["steps_per_second"]
    assert results["backends"]["kernel"][0]["largest_error"] > 0


def test_a_backend_that_differs_from_c_fails_the_command(run, monkeypatch):
    def step(self, inputs, overrides, substeps, *rest, **named):
        return right(self, inputs, overrides, substeps + 1, *rest, **named)

    right = KernelBackend.step
    monkeypatch.setattr(KernelBackend, "step", step)
    status, out, _ = run(f"{LINE} --backend kernel")
    assert status == 1
    assert "TOO LARGE" in out
    assert "none matches C" in out


def test_a_backend_that_cannot_run_is_reported_beside_the_others(run, monkeypatch):
    monkeypatch.setenv("CXX", os.devnull)
    status, out, _ = run(f"{LINE} --envs 70 --backend kernel --backend mujoco --json")
    results = json.loads(out)
    assert (status, results["fastest"]) == (0, "mujoco")
    assert [x["envs"] for x in results["backends"]["mujoco"]] == [24, 70]
    assert "C++ compiler" in results["failures"]["kernel"]
