"""A pytest plugin: `--resume` leaves out the tests that have passed on this very source.

Each pass is written down at once, so a run may be killed at any time.
"""

import collections
import hashlib
import importlib.metadata
import os
import platform
import time

import pytest

_SOURCES = ("mjxctrl", "tests", "examples", "pyproject.toml")
_PAGES, _READS_PAGES = ("benchmarks", "docs", "README.md"), "tests/test_package.py"
_LIBRARIES = ("jax", "mujoco", "mujoco-mjx", "dm_control")


def pytest_addoption(parser):
    parser.addoption("--resume", action="store_true", help="skip what passed on this source")
    parser.addoption("--minutes", type=float, help="with --resume, start no test after so long")


def pytest_configure(config):
    if config.option.resume:
        config.pluginmanager.register(Ledger(config))


def digest_of(root, names):
    digest = hashlib.sha256()
    versions = [platform.python_version(), *map(importlib.metadata.version, _LIBRARIES)]
    digest.update(repr([versions, os.environ.get("XLA_FLAGS")]).encode())
    for path in sorted(x for name in names for x in [root / name, *(root / name).rglob("*")]):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(f"{path.relative_to(root)} {path.stat().st_size} ".encode())
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class Ledger:
    """Under xdist the workers collect and run, and the main process writes and reports."""

    def __init__(self, config):
        self._is_worker = hasattr(config, "workerinput")
        folder = config.rootpath / ".cache/sweep" / digest_of(config.rootpath, _SOURCES)
        self._pages = digest_of(config.rootpath, _PAGES)
        folder.mkdir(parents=True, exist_ok=True)
        self._passes, self._selected = folder / "passed.txt", folder / f"selected-{_leader(config)}"
        self._passes.touch()
        self._passed, self._failed = set(self._passes.read_text().splitlines()), set()
        self._deadline = time.monotonic() + 60 * (config.option.minutes or float("inf"))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        names = [self._name(x.nodeid) for x in items]
        if getattr(config, "workerinput", {}).get("workerid", "gw0") == "gw0":
            self._selected.write_text("\n".join(names))
        items[:] = [x for x, name in zip(items, names, strict=True) if name not in self._passed]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self):
        if time.monotonic() > self._deadline:
            pytest.skip("The time is up.")

    def pytest_runtest_logreport(self, report):
        name = self._name(report.nodeid)
        if report.failed or (report.skipped and "time is up" in str(report.longrepr)):
            self._failed.add(name)
        elif report.when == "teardown" and name not in self._failed and not self._is_worker:
            self._passed.add(name)
            with self._passes.open("a") as file:
                print(name, file=file)

    def pytest_sessionfinish(self, session):
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._selection():
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter):
        selected = self._selection()
        left = [x for x in selected if x not in self._passed]
        files = collections.Counter(x.partition("::")[0] for x in left)
        terminalreporter.section(f"source {self._passes.parent.name}")
        for file, count in sorted(files.items()):
            terminalreporter.line(f"{count:5} remain in {file}")
        terminalreporter.line(f"{len(selected) - len(left)} of {len(selected)} are done.")
        if not self._is_worker:
            self._selected.unlink(missing_ok=True)

    def _name(self, nodeid):
        """Without xdist's group. An edit to a page outdates only the tests of pages."""
        head, at, group = nodeid.rpartition("@")
        name = head if at and "]" not in group else nodeid
        return f"{name} {self._pages}" if name.startswith(_READS_PAGES) else name

    def _selection(self):
        return self._selected.read_text().splitlines() if self._selected.exists() else []


def _leader(config):
    return os.getppid() if hasattr(config, "workerinput") else os.getpid()
