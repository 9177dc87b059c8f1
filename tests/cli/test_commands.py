import functools
import json

import imageio.v2 as imageio
import pytest

import mjxctrl
from mjxctrl import registry


def test_list(run):
    assert json.loads(run("list --json")[1]) == {"tasks": list(mjxctrl.names())}
    assert [x.split()[0] for x in run("list extra")[1].splitlines()] == list(mjxctrl.names("extra"))


def test_info(run):
    info = json.loads(run("info walker/walk --json")[1])
    assert info["observation"] == {"orientations": [14], "height": [], "velocity": [9]}
    assert (info["action"]["shape"], info["episode_length"]) == ([6], 1000)
    assert "collisions: mjxctrl" in run("info walker/walk")[1]


def test_rollout_depends_on_the_seed_and_hardly_on_the_backend(run):
    def mean_return(options):
        status, out, _ = run(f"rollout cartpole/balance --envs 8 --json {options}")
        result = json.loads(out)
        assert status == 0
        assert min(result["steps_per_second"], result["compile_seconds"]) > 0
        return result["mean_return"]

    on_c = mean_return("--backend mujoco")
    assert mean_return("--backend mujoco --seed 1") != on_c
    assert mean_return("--backend mjx") == pytest.approx(on_c, rel=0.05)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rollout walker/wlak", "Did you mean 'walker/walk'"),
        ("info walker/walk --backend mjz", "Did you mean 'mjx'"),
        ("list benchmark", "Did you mean 'benchmarking'"),
        ("rollout walker/walk --envs 0", "--envs"),
        ("rollout walker/walk --envs 99999999999", "--envs"),
        ("rollout", "Missing argument"),
        ("rollout walker/walk --video out.txt", ".mp4 or .gif"),
        ("rollout walker/walk --video no/such/folder.mp4", "folder that exists"),
        ("rollout walker/walk --video out.mp4 --camera sid", "Did you mean 'side'"),
        ("view walker/walk --policy no.such:thing", "module:function"),
        ("bench walker/walk --backend kernal", "Did you mean 'kernel'"),
        ("bench walker/walk --envs 0", "--envs"),
        ("rolout", "rollout"),
    ],
)
def test_bad_input_is_one_line(run, line, message):
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("file", ["out.mp4", "out.GIF"])
def test_video(run, file, tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(registry, "load", functools.partial(registry.load, time_limit=0.4))
    status, *_ = run(
        f"rollout pendulum/swingup --envs 2 --backend mujoco --video {tmp_path / file}"
    )
    warned = [x.message for x in recwarn if x.category is RuntimeWarning]
    frames = imageio.mimread(tmp_path / file)
    assert (status, len(frames), frames[0].shape[:2]) == (0, 10, (240, 320))
    assert (frames[0] != frames[-1]).any()
    assert not warned


@pytest.mark.sweep
def test_a_task_with_players(run, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "load", functools.partial(registry.load, time_limit=0.1))
    info = json.loads(run("info soccer/boxhead --backend mujoco --json")[1])
    assert (info["players"], info["action"]["shape"]) == (4, [4, 3])
    line = "rollout soccer/boxhead --envs 2 --backend mujoco"
    assert json.loads(run(f"{line} --json")[1])["mean_return"] == [0] * 4
    assert "by player" in run(f"{line} --video {tmp_path / 'match.gif'}")[1]
    status, out, err = run(f"train soccer/boxhead --backend mujoco --out {tmp_path / 'run'}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "to_pettingzoo" in err
    assert not (tmp_path / "run").exists()
