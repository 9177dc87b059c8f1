"""The examples of planning, identification and learning reach their goals."""

import runpy

import jax
import numpy as np
import pytest

from tests.parity import oracle
from tests.test_package import ROOT

pytestmark = pytest.mark.sweep


def example(name):
    return runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")


def test_ilqrs_controls_swing_up_dm_controls_pole():
    plan, theirs = np.array(example("ilqr")["plan"], float), oracle.load("cartpole/swingup")
    theirs.reset()
    with theirs.physics.reset_context():
        theirs.physics.set_state(plan[0, :4])
    heights = [theirs.step(np.tanh(u)).observation["position"][1] for u in plan[:, 4]]
    assert heights[0] < -0.99
    assert max(heights) > 0.99
    assert np.cos(plan[-50:, 1]).min() > 0.99


def test_mppi_swings_up_and_holds_the_pole_to_the_end():
    rewards = example("mppi")["rewards"]
    assert rewards.sum() > 780
    assert rewards[-120:].mean() > 0.9


def test_the_hoppers_masses_and_friction_are_found():
    results = example("identification")
    np.testing.assert_allclose(results["factors"], results["TRUTH"], rtol=1e-3)


def test_shacs_policy_scores_800_in_dm_control():
    results, theirs = example("shac"), oracle.load("cartpole/swingup")
    policy, returns = jax.jit(lambda x: results["act"](results["params"], x)), []
    for _ in range(10):
        timestep, total = theirs.reset(), 0
        while not timestep.last():
            timestep = theirs.step(np.array(policy(np.hstack([*timestep.observation.values()]))))
            total += timestep.reward
        returns.append(total)
    assert np.mean(returns) > 800


def test_tracking_trains_and_films(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("STEPS", "1")
    monkeypatch.chdir(tmp_path)
    example("tracking")
    assert 3 < float(capsys.readouterr().out.split()[4]) < 12  # With zero actions.
    assert (tmp_path / "tracking.mp4").stat().st_size
