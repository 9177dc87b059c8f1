import functools
import json
from unittest import mock

import imageio.v2 as imageio
import numpy as np
import pytest

from mjxctrl import agents, registry
from tests.agents import tiny


def test_train_a_tag_then_plot_evaluate_and_view(run, tmp_path, monkeypatch):
    tasks = ("pendulum/swingup", "cartpole/balance")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "names", lambda tag=None: tasks)
    monkeypatch.setattr(registry, "load", functools.partial(registry.load, time_limit=0.4))
    train = (
        f"train extra --out all --steps 20 --backend mujoco --json {' '.join(tiny.flags('sac'))}"
    )
    status, out, err = run(train)
    first = json.loads(out)["runs"]
    assert (status, [x["out"] for x in first]) == (0, [f"all/{x}/sac/seed0" for x in tasks])
    assert "Training SAC (default preset, seed 0) on pendulum/swingup for 20 steps" in err
    _, out, err = run(f"{train} --seeds 2")
    both = json.loads(out)["runs"]
    assert (both[::2], err.count("is finished")) == (first, 2)

    finals = json.loads(run("plot all all/cartpole --out curves.PNG --json")[1])["final_returns"]
    assert list(finals) == ["mean of 2 tasks", *sorted(tasks)]
    assert finals["mean of 2 tasks"] == {"SAC": pytest.approx(np.mean([x["return"] for x in both]))}
    assert imageio.imread("curves.PNG").std() > 0

    folder = first[1]["out"]
    scored = json.loads(run(f"eval {folder} --json --video out.gif")[1])
    assert (scored["backend"], len(scored["returns"])) == ("mujoco", 100)
    assert scored["mean_return"] == pytest.approx(first[1]["return"], rel=0.02)
    assert len(imageio.mimread("out.gif")) == 10

    with mock.patch("mjxctrl.cli.view.view") as view:
        assert run(f"view {folder}")[0] == 0
    env, policy = view.call_args.args
    assert env.task == registry.task(tasks[1])
    assert policy(np.ones(5)) == agents.load_policy(folder)(np.ones(5))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train walker/wlak --out x", "Did you mean 'walker/walk'"),
        ("train soccer --out x", "No task has the tag"),
        ("train walker/walk", "--out"),
        ("train walker/walk --out x --agent d4gp", "Did you mean 'd4pg'"),
        ("train walker/walk --out x --preset papre", "Did you mean 'paper'"),
        ("train walker/walk --out x --preset paper", "Choose a3c, ddpg, d4pg"),
        ("train walker/walk --out x --steps 0", "steps must be"),
        ("train walker/walk --out x --seed -1", "seed must be"),
        ("train walker/walk --out x --set discount", "discount=0.95"),
        ("train walker/walk --out x --agent a3c --set envs=7", "multiple of 8"),
        ("train walker/walk --out x --hosts 2", "--coordinator"),
        ("eval x", "not a run"),
        ("view .", "not a run"),
        ("plot .", "no run with metrics"),
        ("plot . --out x.txt", ".png"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(run, line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run(line)
    assert (status, out, err.count("\n"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert message in err
