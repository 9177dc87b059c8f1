"""A failure of the machine or of a stored file is one line, and never a success."""

import functools
import io
import json
import os
import shlex
import shutil
import sys
from unittest import mock

import jax
import pytest

from mjxctrl import registry
from mjxctrl.errors import UsageError
from tests.support import files_limited_to
from tests.test_package import ROOT


@pytest.fixture(autouse=True)
def stored_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(ROOT / "tests/agents/format2.zip")


def assert_refused(result, message):
    status, out, err = result
    assert (status, out, len(err.strip().splitlines())) == (2, "", 1), err
    assert message in err


ONE_FRAME = "rollout pendulum/swingup --envs 1 --backend mujoco --video"
WRITERS = [f"{ONE_FRAME} out.mp4", f"{ONE_FRAME} out.gif", "plot state --out out.svg"]


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_keeps_the_older_file(line, run, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "load", functools.partial(registry.load, time_limit=0.02))
    path = tmp_path / line.split()[-1]
    assert run(line)[0] == 0
    older, before = path.read_bytes(), set(tmp_path.iterdir())
    with files_limited_to(500):
        result = run(line)
    assert_refused(result, "Free some space")
    assert (path.read_bytes(), set(tmp_path.iterdir())) == (older, before)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
def test_a_result_that_cannot_be_printed(run, monkeypatch):
    with open("/dev/full", "wb", buffering=0) as full:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(full, write_through=True))
        assert_refused(run("list --json"), "No space left")


def test_a_name_that_the_system_refuses(run):
    assert_refused(run(f"train pendulum/swingup --out {'x' * 300}"), "too long")


def test_a_folders_name_is_printed_as_text(run, tmp_path):
    name = os.fsdecode(b"[red]:smile:\xe9.png")
    assert "[red]:smile:\\udce9.png" in run(f"plot state --out {shlex.quote(name)}")[1]


@pytest.mark.parametrize(("last", "expected"), [("7", 7), ("nan", None), ("inf", None)])
def test_the_final_return_of_a_table_sorted_the_other_way(last, expected, run, tmp_path):
    (tmp_path / "state/metrics.csv").write_text(f"steps,seconds,return\n40,2,{last}\n0,1,3\n")
    status, out, err = run("plot state --json")
    assert (status, err) == (0, "")
    assert json.loads(out)["final_returns"] == {"pendulum/swingup": {"SAC": expected}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": "40"}, "steps: Input should be a valid integer"),
        ({"task": "cartpole/balance", "task_options": {"num_poles": "2"}}, "num_poles '2'"),
    ],
)
@pytest.mark.parametrize("line", ["eval state", "train cartpole/balance --resume --out state"])
def test_a_wrong_type_in_the_configuration(line, change, message, run, tmp_path):
    path = tmp_path / "state/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert_refused(run(line), message)


def test_a_rollout_that_is_too_large_for_memory(run):
    line = "rollout humanoid/run --backend mujoco"
    with mock.patch("psutil.virtual_memory", return_value=mock.Mock(available=10**9)):
        assert_refused(run(f"{line} --envs 1000000"), "Lower --envs")
    with mock.patch(
        "mjxctrl.cli.episodes.run", side_effect=lambda *_: jax.numpy.zeros((2**30, 2**20))
    ):
        assert_refused(run(line), "not enough memory")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (".001", 0.001), ("1E-3", 0.001), ("+5.", 5), ("1_000", 1000), (" 2 ", 2), ("False", False),
        ("TRUE", True), ("[8, 8]", [8, 8]), ("8,8", (8, 8)),
    ],
)  # fmt: skip
def test_settings_as_people_type_them(text, value, run):
    with mock.patch("mjxctrl.agents.train", side_effect=UsageError) as train:
        run(f"train pendulum/swingup --backend mujoco --out x --set 'Name={text}'")
    assert train.call_args.kwargs["settings"] == {"name": value}
