import json
import sys

import jax
import numpy as np
import onnxruntime
import pytest

import mjxctrl
from mjxctrl import agents, wrappers
from tests.agents import samples, tiny
from tests.parity import oracle
from tests.support import flatten, quick_only
from tests.test_package import python


def opened(path):
    session = onnxruntime.InferenceSession(path)
    stored = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(x) for key, x in stored.items()}


def observations(env, count):
    _, timesteps = jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=3))(
        jax.random.split(jax.random.key(0), count)
    )
    return jax.tree.map(lambda x: np.asarray(x[:, -1]), timesteps.observation)


@pytest.mark.parametrize("agent", quick_only(tiny.SETTINGS, ["sac"]))
def test_the_model_acts_as_the_policy_does_on_any_batch(agent, run, tmp_path):
    env = samples.pendulum()
    tiny.train(tmp_path, agent, env)
    status, out, err = run(f"export {tmp_path} --json")
    session, metadata = opened(tmp_path / "policy.onnx")
    assert (status, json.loads(out)) == (0, {"model": str(tmp_path / "policy.onnx")} | metadata), (
        err
    )
    order = [{"name": "orientation", "shape": [2]}, {"name": "velocity", "shape": [1]}]
    assert (metadata["observations"], metadata["control_timestep"]) == (order, 0.02)
    for count in (1, 5):
        seen = observations(env, count)
        (action,) = session.run(["action"], {"observations": flatten(seen)})
        np.testing.assert_allclose(action, agents.load_policy(tmp_path)(seen), rtol=1e-4, atol=1e-7)


@pytest.mark.sweep
@pytest.mark.parametrize("features", [True, False])
def test_a_policy_from_pixels(features, run, tmp_path):
    pixels = mjxctrl.Pixels(height=12, width=10, features=features)
    env = mjxctrl.load("pendulum/swingup", backend="mujoco", time_limit=0.2, pixels=pixels)
    env = wrappers.FrameStack(env, 2)
    tiny.train(tmp_path / "run", "ddpg", env, {"channels": 2, "encoded_size": 4})
    status, _, err = run(f"export {tmp_path / 'run'} --out {tmp_path / 'eyes.ONNX'}")
    assert status == 0, err
    session, metadata = opened(tmp_path / "eyes.ONNX")
    assert metadata["inputs"]["pixels"] == ["batch", 2, 12, 10, 3]
    seen = observations(env, 3)
    expected, fed = agents.load_policy(tmp_path / "run")(seen), {"pixels": seen.pop("pixels")}
    fed |= {"observations": flatten(seen)} if features else {}
    np.testing.assert_allclose(session.run(None, fed)[0], expected, rtol=1e-3, atol=1e-6)


def test_failures_are_one_line(run, tmp_path, monkeypatch):
    assert run(f"export {tmp_path}")[0] == 2
    tiny.train(tmp_path)
    assert "must end in .onnx" in run(f"export {tmp_path} --out policy.pt")[2]
    assert "--task file.py:name" in run(f"export {tmp_path}")[2]
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    assert "mjxctrl[onnx]" in run(f"export {tmp_path} --task tests.slider:slider")[2]
    assert not list(tmp_path.glob("*.onnx"))


@pytest.mark.sweep
def test_in_dm_control_it_scores_what_eval_does_from_the_same_starts(tmp_path):
    episodes, name = 10, "cartpole/swingup"
    python("-m", "mjxctrl", "train", name, "--out", tmp_path, "--steps", "200000")
    python("-m", "mjxctrl", "export", tmp_path)
    scored = python("-m", "mjxctrl", "eval", tmp_path, "--episodes", episodes, "--json").stdout
    session, metadata = opened(tmp_path / "policy.onnx")
    ours, theirs, returns = mjxctrl.load(name, backend="mujoco"), oracle.load(name), []
    for key in jax.random.split(jax.random.key(0), episodes):
        start = ours.reset(jax.random.split(key)[0])[0].physics.data
        theirs.reset()
        with theirs.physics.reset_context():
            theirs.physics.set_state(np.concatenate([start.qpos, start.qvel], dtype=float))
        seen, rewards = theirs.task.get_observation(theirs.physics), []
        for _ in range(1000):
            row = np.hstack([np.ravel(seen[x["name"]]) for x in metadata["observations"]])
            (action,) = session.run(None, {"observations": np.float32([row])})
            _, reward, _, seen = theirs.step(action[0])
            rewards.append(reward)
        returns.append(sum(rewards))
    print(np.mean(returns), json.loads(scored)["mean_return"])
    assert np.mean(returns) > 300  # Random actions get 30.
    assert np.mean(returns) == pytest.approx(json.loads(scored)["mean_return"], rel=0.01)
