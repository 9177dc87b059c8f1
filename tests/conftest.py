import ctypes
import gc
import os
import platform
from pathlib import Path

os.environ.setdefault("MUJOCO_GL", "osmesa")
# Starts ffmpeg without a fork, which fails while dm_control's rodents reserve 3.4 GB each.
os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".cache/jax"))
os.environ.setdefault("MJXCTRL_KERNEL_CACHE", str(Path(__file__).parents[1] / ".cache/kernels"))

import gymnasium
import hypothesis
import jax
import psutil
import pytest

import mjxctrl
from mjxctrl import registry
from mjxctrl.entities.mocap import downloads
from mjxctrl.physics.transforms import traces
from tests import clips

hypothesis.settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")

RESIDENT_WHEN_CLEARED = pytest.StashKey()


def pytest_configure(config):
    """Most of the tests' time is compiling, which these flags shorten."""
    if config.option.markexpr == "sweep":  # It tests the code that users get.
        return
    flags = "--xla_backend_optimization_level=1"
    if jax.__version_info__ < (0, 11):  # Later versions lack this flag.
        flags += " --xla_cpu_use_fusion_emitters=false"
    os.environ.setdefault("XLA_FLAGS", flags)


def pytest_collection_finish():
    """Spares the garbage collector all that has been imported."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def without_registered_tasks(monkeypatch):
    """What one test registers, the next does not see."""
    monkeypatch.setattr(registry, "_own", own := {})
    yield
    for name in own:
        gymnasium.registry.pop(f"mjxctrl/{name.replace('/', '-')}-v0")


@pytest.fixture(autouse=True)
def without_kept_traces(monkeypatch):
    """A command turns them on, and a later test may plant a fault in the engine."""
    monkeypatch.setattr(traces, "_is_on", False)


@pytest.fixture(scope="session", autouse=True)
def with_downloaded_clips():
    """Tracking finds the tests' clips, and never those of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(downloads, "folders", lambda: [clips.downloaded(2020).parent])
        yield


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture(params=["float32", "float64"])
def precision(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Runs a task's tests in a row and a domain's in one process, so that they compile once."""

    tasks = mjxctrl.names()

    def task(item):
        name = getattr(item, "callspec", None) and item.callspec.params.get("name")
        return name if name in tasks else ""

    items.sort(key=task)
    for item in filter(task, items):
        domain = task(item).split("/")[0]  # Composed tasks share no model.
        group = task(item) if domain in ("locomotion", "soccer", "manipulation") else domain
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_teardown(item):
    """JAX's caches keep every model alive, and a memory map for each kernel, of 65,000 allowed."""
    maps, process, stash = Path("/proc/self/maps"), psutil.Process(), item.session.stash
    has_grown = process.memory_info().rss > stash.get(RESIDENT_WHEN_CLEARED, 1e9) + 1.5e9
    if has_grown or (maps.exists() and maps.read_bytes().count(b"\n") > 25_000):
        jax.clear_caches()
        gc.collect()
        if process.memory_info().rss > 7e9 and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)  # By then, glibc holds half of it as freed memory.
        stash[RESIDENT_WHEN_CLEARED] = process.memory_info().rss
