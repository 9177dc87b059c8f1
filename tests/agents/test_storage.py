"""Nothing that was saved is lost, and what goes wrong is blamed on its cause."""

import contextlib
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from unittest import mock

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mjxctrl import agents
from mjxctrl.agents.storage import arrays, checkpoints, runs
from mjxctrl.agents.training.loop import Loop
from tests.agents import tiny
from tests.agents.tiny import SEEN, metrics
from tests.support import files_limited_to, quick_only
from tests.test_package import ROOT

pytestmark = pytest.mark.xdist_group("training")


def kept(run):
    return sorted(x.name for x in (run / "checkpoints").iterdir())


def shapes_of(tree):
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), tree)


@pytest.mark.parametrize(
    "name",
    [
        "run [1]", "a*?{b,c}", "back\\slash", "50%20 #1|&'\"$", "gs://x", "runs.__lock", "été 走",
        "line\nbreak", os.fsdecode(b"latin \xe9"), "1.orbax-checkpoint-tmp", "~", "link/../up",
    ],
)  # fmt: skip
def test_every_legal_path_holds_checkpoints(name, tmp_path, monkeypatch):
    (tmp_path / "elsewhere/deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to("elsewhere/deep")
    monkeypatch.chdir(tmp_path)
    run, tree = type(tmp_path)(name), {"walker/a.b": jnp.arange(3.0), "c": {"d": jnp.array(True)}}
    run.mkdir(parents=True)
    before = set(tmp_path.iterdir())
    for steps in range(3):
        checkpoints.save(run, checkpoints.Progress(steps), item=tree)
    assert (kept(run), set(tmp_path.iterdir())) == (["1", "2"], before)
    chex.assert_trees_all_equal(
        checkpoints.read(checkpoints.latest(run), "item", shapes_of(tree)), tree
    )


def test_a_run_in_a_working_directory_with_a_bracket(finished, tmp_path, monkeypatch):
    (tmp_path / "proj [old]").mkdir()
    monkeypatch.chdir(tmp_path / "proj [old]")
    tiny.train("run [1]")
    tiny.train("run [1]", steps=80, resume=True)
    chex.assert_trees_all_equal(
        tiny.saved(shutil.move("run [1]", tmp_path / "plain")), tiny.saved(finished)
    )


def test_a_chunk_of_millions_of_numbers_is_stored_in_one_piece(tmp_path):
    """Before 0.1.86, TensorStore splits it unless told not to, and then refuses the codecs."""
    arrays.write(tmp_path, {"replay": jnp.ones((1100, 1100))})
    with arrays.opened(tmp_path) as stored:
        assert stored["replay"].chunk_layout.read_chunk.shape == (1100, 1100)


def test_when_saving_is_slow_only_the_first_and_last_scorings_save(tmp_path, monkeypatch):
    def slowly(run, progress, **trees):
        saved_at.append(progress.steps)
        clock.offset += 100
        save(run, progress, **trees)

    clock, saved_at, save = mock.Mock(offset=0), [], checkpoints.save
    clock.monotonic = lambda: time.monotonic() + clock.offset
    monkeypatch.setattr(sys.modules[agents.train.__module__], "time", clock)
    monkeypatch.setattr(checkpoints, "save", slowly)
    tiny.train(tmp_path, steps=80)
    assert saved_at == [0, 80]
    assert [int(x["steps"]) for x in metrics(tmp_path)] == [0, 20, 40, 60, 80]


def test_an_array_of_many_chunks_is_read_back_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_BYTES", 2**20)
    table = jnp.arange(2.0**20).reshape(-1, 64)
    arrays.write(tmp_path / "0/item", {"table": table})
    assert arrays.holds(tmp_path / "0/item", {"table": table})
    assert not arrays.holds(tmp_path / "0/item", {"table": table.at[-1, -1].set(0)})


@pytest.mark.parametrize("lost", ["d/*", "manifest.ocdbt"])
def test_nothing_is_pruned_until_the_new_checkpoint_reads_back(lost, run, monkeypatch):
    write = arrays.write

    def write_badly(folder, named):
        write(folder, named)
        for path in folder.glob(lost):
            path.write_bytes(b"")

    monkeypatch.setattr(arrays, "write", write_badly)
    (run / "checkpoints/20.mine").mkdir()
    with pytest.raises(OSError, match="did not read back"):
        checkpoints.save(run, checkpoints.Progress(100), item={"x": jnp.ones(3)})
    assert kept(run) == ["20.mine", "60", "80"]


KILL = """
import os, signal, pathlib, shutil, sys
from mjxctrl.agents.storage import arrays
from tests.agents import tiny

owner, name, is_moment = {
    "writing": (arrays, "write", lambda item, _: item.match("60.partial/training")),
    "reading back": (arrays, "holds", lambda item, _: item.parent.stem == "60"),
    "pruning": (shutil, "rmtree", lambda path, **_: pathlib.Path(path).stem == "20"),
}[sys.argv[2]]
alive = getattr(owner, name)

def dying(*arguments, **options):
    if is_moment(*arguments, **options):
        os.kill(os.getpid(), signal.SIGKILL)
    return alive(*arguments, **options)

setattr(owner, name, dying)
tiny.train(sys.argv[1], steps=80)
"""


@pytest.mark.parametrize("moment", quick_only(["writing", "reading back", "pruning"], ["writing"]))
def test_a_kill_during_a_save_loses_nothing(moment, finished, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILL, tmp_path, moment], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert len(kept(tmp_path)) == 3
    assert checkpoints.latest(tmp_path).name == ("60" if moment == "pruning" else "40")
    assert np.isfinite(agents.load_policy(tmp_path)(SEEN))
    tiny.train(tmp_path, steps=80, resume=True)
    chex.assert_trees_all_equal(tiny.saved(tmp_path), tiny.saved(finished))
    assert (len(metrics(tmp_path)), kept(tmp_path)) == (len(metrics(finished)), ["60", "80"])


def during_training(monkeypatch, event):
    iterate = Loop.iterate
    monkeypatch.setattr(Loop, "iterate", lambda *arguments: (event(), iterate(*arguments))[1])


@pytest.mark.parametrize(("room", "file"), [(100, "metrics.csv"), (4000, "run ")])
def test_a_full_disk_loses_nothing(room, file, run, finished, monkeypatch, capsys):
    stack = contextlib.ExitStack()
    during_training(monkeypatch, lambda: stack.enter_context(files_limited_to(room)))
    with pytest.raises(OSError, match=f"{file}.*Free some space. Then --resume"), stack:
        tiny.train(run, steps=100, resume=True)
    assert kept(run) == ["60", "80"]
    chex.assert_trees_all_equal(tiny.saved(run), tiny.saved(finished))
    assert metrics(run)[:5] == metrics(finished)


def test_a_folder_that_is_renamed_during_training(run, monkeypatch):
    during_training(monkeypatch, lambda: run.rename(run.with_name("renamed")))
    with pytest.raises(OSError, match="was renamed, moved or deleted"):
        tiny.train(run, steps=100, resume=True)
    assert (run.exists(), kept(run.with_name("renamed"))) == (False, ["60", "80"])


def test_a_read_only_folder(run):
    """As root, a test may write anywhere, so the refusal is staged."""
    config, refusal = runs.read_config(run), OSError(errno.EROFS, os.strerror(errno.EROFS))
    with (
        mock.patch.object(type(run), "open", side_effect=refusal),
        pytest.raises(OSError, match=r"config.json \(Read-only file system\). Make its folder"),
    ):
        runs.write_config(run, config)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (MemoryError(), "not enough memory"),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory"), "not enough memory"),
        (ValueError("RESOURCE_EXHAUSTED: Failed to allocate"), "not enough memory"),
        (ValueError("PERMISSION_DENIED: [OS error 13: EACCES]"), r"\(Permission denied\). Check"),
        (RuntimeError("Something else"), "Something else"),
    ],
)
def test_a_sound_checkpoint_is_not_called_damaged(failure, message, finished):
    with (
        mock.patch("jax.make_array_from_callback", side_effect=failure),
        pytest.raises(Exception, match=message) as raised,
    ):
        agents.load_policy(finished)
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize(
    ("files", "change", "message"),
    [
        ("config.json", lambda x: x[:50], "config.json is damaged"),
        ("config.json", lambda x: b"[]", "config.json is damaged"),
        ("config.json", lambda x: x.replace(b'"format": 3', b'"format": 4'), "Upgrade mjxctrl"),
        ("checkpoints/80/progress/*", lambda x: x.replace(b't": 3', b't": 4', 1), "Upgrade"),
        ("checkpoints/80/progress/*", lambda x: b"", "80 is damaged"),
        ("checkpoints/80/policy/**/d/*", lambda x: x[: len(x) // 2], "80 is damaged"),
        ("checkpoints/80/policy/**/d/*", lambda x: x[::-1], "80 is damaged"),
    ],
)
def test_damaged_and_newer_files(files, change, message, run):
    for path in run.glob(files):
        path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        agents.load_policy(run)
    if "checkpoints" in files:
        shutil.rmtree(run / "checkpoints/80")
        assert np.isfinite(agents.load_policy(run)(SEEN))


def test_one_wrong_bit_is_noticed(tmp_path):
    tree = {"weights": jax.random.normal(jax.random.key(0), 10_000)}
    checkpoints.save(tmp_path, checkpoints.Progress(), item=tree)
    path = max(tmp_path.glob("checkpoints/0/item/d/*"), key=lambda x: x.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="is damaged"):
        checkpoints.read(tmp_path / "checkpoints/0", "item", shapes_of(tree))


def test_a_wrong_type_anywhere_in_the_configuration_is_named(tmp_path):
    shutil.unpack_archive(ROOT / "tests/agents/format2.zip", tmp_path)
    runs.write_config(tmp_path, runs.read_config(tmp_path / "pixels"))
    stored, tried = json.loads((tmp_path / "config.json").read_text()), 0

    def spoil(owner):
        for key, right in list(owner.items()):
            for owner[key] in [[{}], *([] if isinstance(right, str | None) else ["x"])]:
                if key != "camera":
                    yield key
            owner[key] = right
            yield from spoil(right) if isinstance(right, dict) else ()

    for key in spoil(stored):
        (tmp_path / "config.json").write_text(json.dumps(stored))
        with pytest.raises(ValueError, match=f"config.json is damaged.*{key}"):
            runs.read_config(tmp_path)
        tried += 1
    assert tried > 100


def test_a_configuration_as_notepad_saves_it(run):
    path, expected = run / "config.json", runs.read_config(run)
    path.write_text(path.read_text() + "\n\n", "utf-8-sig", newline="\r\n")
    assert runs.read_config(run) == expected
