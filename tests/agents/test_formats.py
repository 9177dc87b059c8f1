"""Runs that each release stored. They must open whole and resume, for ever."""

import json
import re
import shutil
from unittest import mock

import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl import agents
from mjxctrl.agents.storage import checkpoints, names, runs
from mjxctrl.agents.training import loop
from mjxctrl.cli.trained import open_run
from mjxctrl.composer.state import stored_parts
from tests.agents import samples, tiny
from tests.agents.tiny import metrics
from tests.support import quick_only
from tests.test_package import ROOT

pytestmark = pytest.mark.xdist_group("formats")


def unpack(archive, folder):
    shutil.unpack_archive(ROOT / f"tests/agents/{archive}.zip", folder)
    return json.loads((folder / "actions.json").read_text())


def assert_acts_as_stored(folder, stored):
    seen = np.array(stored["observation"], np.uint8 if folder.name == "pixels" else float)
    np.testing.assert_allclose(agents.load_policy(folder)(seen), stored["action"], rtol=1e-4)


def assert_goes_on(env, folder):
    agents.train(env, folder, steps=60, resume=True)
    assert [row["steps"] for row in metrics(folder)] == ["0", "20", "40", "60"]


@pytest.mark.parametrize("agent", tiny.IN_FORMAT_1)
def test_runs_of_format_1_open(agent, tmp_path):
    stored = {"observation": [0.6, 0.8, -1.5], "action": unpack("format1", tmp_path)[agent]}
    assert_acts_as_stored(tmp_path / agent, stored)


@pytest.mark.parametrize("agent", quick_only(tiny.IN_FORMAT_1, ["a3c", "ppo"]))
def test_runs_of_format_1_go_on(agent, tmp_path):
    unpack("format1", tmp_path)
    config = runs.read_config(tmp_path / agent)
    env = mjxctrl.load(config.task, backend=config.backend, **config.task_options)
    assert_goes_on(env, tmp_path / agent)
    assert {row["ik_failed"] for row in metrics(tmp_path / agent)} == {"0"}


@pytest.mark.parametrize("run", quick_only(["state", "pixels"], ["pixels"]))
def test_runs_of_format_2_open_and_go_on(run, tmp_path):
    stored = unpack("format2", tmp_path)[run]
    assert_acts_as_stored(tmp_path / run, stored)
    assert_goes_on(open_run(tmp_path / run, None)[1], tmp_path / run)


@pytest.mark.parametrize("run", ["run [1]", "back\\slash"])
def test_runs_that_format_2_left_unreadable_open_and_go_on(run, tmp_path):
    """The same run in a plain folder gave the stored action."""
    stored = unpack("format2_more", tmp_path)["pendulum"]
    (tmp_path / "backslash").rename(tmp_path / "back\\slash")
    assert not list((tmp_path / run).glob("checkpoints/*/*/manifest.ocdbt"))
    with (
        mock.patch("tempfile.mkdtemp", side_effect=FileNotFoundError),
        pytest.raises(OSError, match="Set TMPDIR"),
    ):
        agents.load_policy(tmp_path / run)
    assert_acts_as_stored(tmp_path / run, stored)
    assert_goes_on(samples.pendulum(), tmp_path / run)


@pytest.mark.parametrize("archive", ["format2_more", "format3"])
def test_every_part_of_a_state_comes_back(archive, tmp_path, monkeypatch):
    stored, folder = unpack(archive, tmp_path)["every part"], tmp_path / "every part"
    assert_acts_as_stored(folder, stored)
    saved = tiny.saved(folder)
    iterate, resumed = loop.Loop.iterate, []

    def spy(self, carry, iteration):
        resumed.append(jax.tree.map(np.array, carry))
        return iterate(self, carry, iteration)

    monkeypatch.setattr(loop.Loop, "iterate", spy)
    monkeypatch.setitem(loop.FLAGS, "a_new_flag", 2**20)
    assert_goes_on(samples.with_every_part(), folder)
    assert {row["a_new_flag"] for row in metrics(folder)} == {"0"}
    loaded = zip(names.of_leaves(resumed[0]), jax.tree.leaves(resumed[0]), strict=True)
    for name, x in loaded:
        if x.size and not name.startswith(names.COUNTS):
            key = name if archive == "format3" else names.before_3(name)
            np.testing.assert_array_equal(x, saved.pop(key))
    assert all("flags" in name for name in saved)


def test_an_old_run_of_an_unknown_environment_refuses_one_that_does_not_fit(tmp_path):
    unpack("format2_more", tmp_path)
    without_statistics = samples.with_every_part().env
    with pytest.raises(ValueError, match=r"of another environment.*episode_length it has shape"):
        agents.train(without_statistics, tmp_path / "every part", steps=60, resume=True)
    assert checkpoints.latest(tmp_path / "every part").name == "40"
    assert runs.read_config(tmp_path / "every part").environment is None


def test_the_stored_names_are_the_documented_ones(tmp_path):
    unpack("format3", tmp_path)
    table = (ROOT / "docs/runs.md").read_text().partition("### The names of arrays")[2]
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    documented = [re.sub("[A-Z]+", ".+", x) for x in re.findall("`(.+?)`", "".join(rows))]

    class Curious(samples.Hover):
        extra_fields = ("cfrc_ext",)

    state, _ = jax.eval_shape(mjxctrl.Env(Curious(), backend="mujoco").reset, jax.random.key(0))
    saved = [
        *tiny.saved(tmp_path / "every part"),
        *names.of_leaves({"environments": stored_parts(state)}),
    ]
    assert [x for x in saved if not re.fullmatch("|".join(documented), x)] == []
    assert [x for x in documented if not any(re.fullmatch(x, name) for name in saved)] == []
