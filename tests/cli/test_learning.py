import functools
import json
import shutil
from unittest import mock

import imageio.v2 as imageio
import numpy as np
import pytest

from mjxctrl import Pixels, agents, registry
from mjxctrl.composer.environment import compiled_task
from mjxctrl.errors import UsageError
from tests.agents import tiny
from tests.test_package import ROOT, readme_commands


def test_the_readmes_commands_run_at_a_small_size(run, tmp_path, monkeypatch):
    smaller = {
        "train": ["--backend=mujoco", "--steps=20", *tiny.flags("sac")],
        "rollout": ["--backend=mujoco"],
    }
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "load", functools.partial(registry.load, time_limit=0.1))
    for words in readme_commands("mjxctrl"):
        status, out, err = run(" ".join(words + smaller.get(words[0], [])))
        assert (status, bool(out)) == (0, True), err


@pytest.mark.parametrize(
    ("begun", "expected"), [([], "dsac"), (["sac"], "sac"), (["sac", "dsac"], "dsac")]
)
def test_a_sweep_that_sac_began_goes_on_with_it(begun, expected, run, tmp_path):
    for agent in begun:
        (tmp_path / "lqr/lqr_2_1" / agent / "seed0").mkdir(parents=True)
    with mock.patch("mjxctrl.cli.train._train", return_value={}) as train:
        assert run(f"train lqr/lqr_2_1 --seeds 1 --out {tmp_path} --json")[0] == 0
    assert train.call_args.args[1] == tmp_path / "lqr/lqr_2_1" / expected / "seed0"
    assert train.call_args.kwargs["agent"] == expected


@pytest.mark.sweep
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


@pytest.mark.sweep
def test_a_sweep_from_pixels_is_resumed_evaluated_and_viewed_as_it_was_trained(
    run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "load", functools.partial(registry.load, time_limit=0.04))
    flags = "--pixels --camera lookatcart --image-size 8 --antialias --frames 2 --action-repeat 2"
    train = "train cartpole/balance --backend mujoco --json"
    _, out, _ = run(f"{train} --out . --seeds 1 --steps 20 {flags} {' '.join(tiny.flags('sac'))}")
    folder = json.loads(out)["runs"][0]["out"]
    assert folder == "cartpole/balance/sac-pixels/seed0"
    last = json.loads(run(f"{train} --out {folder} --resume --steps 40")[1])["runs"][0]
    assert last["steps"] == 40

    for option, renderer in [("", "jax"), ("--renderer mujoco", "mujoco")]:
        scored = json.loads(run(f"eval {folder} --json --episodes 2 {option}")[1])
        assert scored["renderer"] == renderer
        assert scored["mean_return"] == pytest.approx(last["return"], rel=0.02)
    assert list(json.loads(run("plot . --json")[1])["final_returns"]["cartpole/balance"]) == [
        "SAC from pixels"
    ]
    with mock.patch("mjxctrl.cli.view.view") as view:
        assert run(f"view {folder}")[0] == 0
    env, _ = view.call_args.args
    assert compiled_task(env).observer.pixels == Pixels("lookatcart", 8, 8, antialias=True)
    assert (env.observation_spec()["pixels"].shape, env.episode_length) == ((2, 8, 8, 3), 2)


@pytest.mark.parametrize(
    ("flags", "pixels"),
    [
        ("", Pixels(0, 84, 84, renderer="faithful")),
        ("--renderer jax", Pixels()),
        ("--antialias", Pixels(antialias=True)),
    ],
)
def test_pixels_are_by_default_the_papers(flags, pixels, run, tmp_path):
    with mock.patch("mjxctrl.agents.train", side_effect=UsageError) as train:
        run(f"train cartpole/balance --pixels {flags} --backend mujoco --out {tmp_path}")
    env = train.call_args.args[0]
    assert (compiled_task(env).observer.pixels, env.episode_length) == (pixels, 1000)
    assert env.observation_spec()["pixels"].shape == (3, 84, 84, 3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval state --renderer mujoco", "not trained from pixels"),
        ("eval pixels --renderer mujco", "Did you mean 'mujoco'"),
        ("train pendulum/swingup --resume --out state --pixels", "has pixels False, not True"),
        ("train pendulum/swingup --resume --out pixels --pixels --frames 2", "has frames 3, not 2"),
        ("train pendulum/swingup --resume --out pixels --pixels --image-size 9", "height 8, not 9"),
        (
            "train cartpole/balance --resume --out state",
            "'pendulum/swingup', not 'cartpole/balance'",
        ),
    ],
)
def test_flags_that_do_not_fit_the_run(run, line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(ROOT / "tests/agents/format2.zip")
    status, _, err = run(line)
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train walker/wlak --out x", "Did you mean 'walker/walk'"),
        ("train soccer --out x", "Training is for a single agent"),
        ("train walker/walk", "--out"),
        ("train walker/walk --out x --agent d4gp", "Did you mean 'd4pg'"),
        ("train walker/walk --out x --preset papre", "Did you mean 'paper'"),
        ("train walker/walk --out x --preset paper", "Choose a3c, ddpg, d4pg"),
        ("train walker/walk --out x --steps 0", "steps must be"),
        ("train walker/walk --out x --seed -1", "seed must be"),
        ("train walker/walk --out x --set discount", "discount=0.95"),
        ("train walker/walk --out x --agent a3c --set envs=7", "multiple of 8"),
        ("train walker/walk --out x --hosts 2", "--coordinator"),
        ("train walker/walk --out x --frames 2", "need --pixels"),
        ("train walker/walk --out x --pixels --action-repeat 0", "--action-repeat"),
        ("train walker/walk --out x --pixels --camera sdie", "Did you mean 'side'"),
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
