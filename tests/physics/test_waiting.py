"""What shortens the wait for a first step, and what is said during it."""

import dataclasses
import time

import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import before_first
from mjxctrl.physics.engine import pipeline
from mjxctrl.physics.transforms import traces, waiting
from mjxctrl.physics.transforms.codegen import compilers
from mjxctrl.physics.transforms.platforms import lowering_for
from tests.slider import KEY, PUSH, SLIDER, Slide, slider
from tests.test_package import python


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where traces are kept. JAX's own cache has already chosen its folder, if it is in use."""
    jax.jit(lambda: 0)()
    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    monkeypatch.setattr(traces, "_code", lambda: "this code")
    mjxctrl.use_cache()
    yield tmp_path / "mjxctrl-traces"
    jax.config.update("jax_compilation_cache_dir", before)


@pytest.fixture
def traced(monkeypatch):
    """Steps a new slider, and gives whether its physics was traced, and its position."""
    calls, step = [], pipeline.step
    monkeypatch.setattr(pipeline, "step", lambda *args: calls.append(0) or step(*args))

    def run(backend="mjx", task=None):
        calls.clear()
        jax.clear_caches()
        env = slider(backend, task)
        state, _ = before_first(env, KEY)
        for _ in range(2):
            state, timestep = env.step(state, PUSH)
        return bool(calls), float(timestep.observation["z"][0])

    return run


@pytest.mark.parametrize("backend", ["mjx", "kernel"])
def test_the_physics_is_traced_once_and_a_task_every_time(backend, folder, traced):
    @dataclasses.dataclass(frozen=True)
    class Edited(Slide):
        def observe(self, physics):
            return {"z": -physics.data.qpos}

    assert traced(backend) == (True, z := pytest.approx(0.0055))
    assert traced(backend) == (False, z)
    assert traced(backend, Edited()) == (False, pytest.approx(-0.0055))
    heavier = Slide(SLIDER.replace('mass="1"', 'mass="2"'))
    assert traced(backend, heavier) == (True, pytest.approx(0.00275))


def test_a_trace_is_for_one_key_code_platform_and_set_of_settings(folder, monkeypatch):
    assert [traces.kept("key", lambda x=x: x) for x in (b"first", b"second")] == [b"first"] * 2
    assert traces.kept("other", lambda: b"") == traces.kept(None, lambda: b"") == b""
    for setting in (jax.enable_x64(), jax.default_matmul_precision("high"), lowering_for("tpu")):
        with setting:
            assert traces.kept("key", lambda: b"new") == b"new"
    monkeypatch.setattr(traces, "_code", lambda: "edited")
    assert traces.kept("key", lambda: b"new") == b"new"


def test_a_damaged_trace_is_made_again_and_a_folder_that_cannot_be_written_is_no_error(folder):
    folder.touch()
    assert traces.kept("key", lambda: b"whole") == b"whole"
    folder.unlink()
    traces.kept("key", lambda: b"whole")
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert traces.kept("key", lambda: b"again") == b"again"


def test_code_is_known_by_its_content_and_not_trusted_if_newer_than_the_process(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(traces, "_SOURCES", [tmp_path])
    (tmp_path / "stage.py").write_text("a")
    assert traces._code.__wrapped__() is None
    monkeypatch.setattr("psutil.Process.create_time", lambda _: time.time() + 9)
    before = traces._code.__wrapped__()
    (tmp_path / "stage.py").write_text("b")
    assert traces._code.__wrapped__() not in (None, before)


def test_one_kernel_serves_forward_and_any_number_of_substeps(monkeypatch):
    sources, build = set(), compilers.build
    monkeypatch.setattr(compilers, "build", lambda x, y: sources.add(x) or build(x, y))
    jax.clear_caches()
    physics = slider("kernel").reset(KEY)[0].physics.named.data.ctrl.at[:].set(1)
    times = [x.data.time for x in (physics.forward(), physics.step(), physics.step(3))]
    np.testing.assert_allclose(times, [0, 0.01, 0.03])
    assert [physics.forward(actuation=x).data.qacc[0] for x in (True, False)] == [1, 0]
    assert len(sources) == 1


def test_a_long_compile_says_once_what_it_is_doing_and_a_short_one_nothing(caplog, monkeypatch):
    jax.jit(lambda: 1)()  # Ends any earlier wait.
    monkeypatch.setattr(waiting, "_PATIENCE", 0.3)
    with waiting.doing("tracing"):
        pass
    assert not caplog.records
    with waiting.doing("tracing"), waiting.doing("building"):
        time.sleep(1)
    with waiting.doing("compiling"):
        time.sleep(0.1)
    assert [x.getMessage().split(".")[0] for x in caplog.records] == ["mjxctrl is building"]


def test_xla_is_named_only_for_a_program_with_physics(monkeypatch):
    jax.jit(lambda: 1)()
    steps, doing = [], waiting.doing
    monkeypatch.setattr(waiting, "doing", lambda x: steps.append(x) or doing(x))
    slider("mjx").reset(KEY)
    jax.jit(lambda: 2)()
    assert steps == ["tracing the physics", "compiling the physics with XLA"]


def test_slow_libraries_are_imported_when_they_are_first_used():
    script = """
import sys, mjxctrl.cli
slow = {"warp", "flax", "optax", "matplotlib", "tensorstore", "trimesh", "scipy.spatial"}
assert not slow & set(sys.modules), slow & set(sys.modules)
from mujoco.mjx import warp
assert warp.WARP_INSTALLED
assert warp.types.GraphMode.WARP is sys.modules["warp"].JaxCallableGraphMode.WARP
assert warp.mjwp_types.Callback.__name__ == "Callback"
"""
    python("-c", script)
