"""The sweep can be run in pieces."""

import os
import subprocess
import sys

import pytest

from tests.test_package import ROOT

TESTS = """
import os, pathlib, pytest

@pytest.mark.xdist_group("together")
@pytest.mark.parametrize("name", ["a", "b@c", "d"])
def test(name):
    with open("ran", "a") as file:
        print(name, file=file)
    if name == os.environ.get("KILL"):
        os._exit(1)
    assert name != os.environ.get("FAIL")
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_piece_runs_only_what_has_not_passed_on_this_source(workers, tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_it.py").write_text(TESTS)
    (tmp_path / "resumable.py").write_text((ROOT / "tests/resumable.py").read_text())
    command = [sys.executable, "-m", "pytest", "-p", "xdist.plugin", "-p", "resumable", "--resume"]

    def piece(*options, **events):
        (tmp_path / "ran").write_text("")
        done = subprocess.run(
            [*command, "-n", workers, "--dist=loadgroup", "--max-worker-restart=0", *options],
            cwd=tmp_path,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | events,
            capture_output=True,
            text=True,
        )
        return done.returncode, (tmp_path / "ran").read_text().split(), done.stdout

    status, ran, report = piece("--minutes=1e-9")
    assert (ran, "0 of 3 are done" in report) == ([], True)
    assert piece(KILL="b@c")[:2] == (1, ["a", "b@c"])
    status, ran, report = piece(FAIL="d")
    assert (status, ran, "1 remain in tests/test_it.py" in report) == (1, ["b@c", "d"], True)
    assert piece()[:2] == (0, ["d"])
    status, ran, report = piece()
    assert (status, ran, "3 of 3 are done" in report) == (0, [], True)
    (tmp_path / "tests/test_it.py").write_text(TESTS + "# An edit.\n")
    assert piece()[:2] == (0, ["a", "b@c", "d"])
