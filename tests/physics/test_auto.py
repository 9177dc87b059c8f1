import logging
import os

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl.physics.backends import auto
from mjxctrl.physics.backends.kernel import KernelBackend
from mjxctrl.physics.transforms.options import compiler_options
from mjxctrl.physics.transforms.platforms import lowering_for
from tests.slider import SLIDER
from tests.support import XmlTask


def chosen(dofs, option=""):
    bodies = '<body><joint/><geom size="1" contype="0"/></body>' * dofs
    xml = f"<mujoco><option {option}/><worldbody>{bodies}</worldbody></mujoco>"
    return mjxctrl.Env(XmlTask(xml), backend="auto").backend


@pytest.fixture
def on_gpu(tmp_path, monkeypatch):
    """`auto` takes this CPU for a GPU. Gives the backend that it then chooses for the slider."""
    monkeypatch.setattr(auto, "platform", lambda: "cuda")
    monkeypatch.setenv("MJXCTRL_KERNEL_CACHE", str(tmp_path))
    return lambda: auto.choose(mujoco.MjModel.from_xml_string(SLIDER), None, ()).name


def test_on_a_cpu_it_chooses_by_size_and_says_which(caplog):
    with caplog.at_level(logging.INFO, "mjxctrl"):
        assert [chosen(x) for x in (17, 18, 201)] == ["mjx", "kernel", "mujoco"]
    assert "chose kernel. It is the fastest" in caplog.text


def test_with_contacts_mjx_is_only_for_the_smallest_models_with_no_mesh():
    names = "walker/walk", "manipulator/bring_ball", "manipulation/reach_site_features", "fish/swim"
    backends = [mjxctrl.load(x, backend="auto").backend for x in names]
    assert backends == ["mjx", "kernel", "kernel", "mjx"]


def test_a_model_that_the_engine_refuses_goes_to_c():
    assert chosen(1, 'integrator="discrete"') == "mujoco"


def test_with_no_compiler_it_chooses_among_the_others(monkeypatch):
    monkeypatch.setenv("CXX", os.devnull)
    assert [chosen(x) for x in (20, 40)] == ["mjx", "mujoco"]


def test_a_tpu_gets_mjx():
    with lowering_for("tpu"):
        assert chosen(27) == "mjx"


def test_on_a_gpu_it_checks_the_kernel_once(on_gpu, monkeypatch):
    assert on_gpu() == "kernel"
    monkeypatch.setattr(KernelBackend, "step", lambda *_: pytest.fail("It was checked again."))
    assert on_gpu() == "kernel"


@pytest.mark.parametrize("error", [0.1, np.nan])
def test_on_a_gpu_a_kernel_that_differs_from_c_is_never_chosen(error, on_gpu, monkeypatch):
    monkeypatch.setattr(KernelBackend, "step", lambda _, x, *__: {"qvel": x["qvel"] + error})
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="differs from C"):
            assert on_gpu() == "mjx"


def test_on_a_gpu_a_kernel_that_does_not_launch_is_not_chosen(on_gpu, monkeypatch):
    def fail(*_):
        raise jax.errors.JaxRuntimeError("too many resources")

    monkeypatch.setattr(KernelBackend, "step", fail)
    with pytest.warns(RuntimeWarning, match="too many resources"):
        assert on_gpu() == "mjx"


def test_loops_join_a_gpus_command_buffer_unless_the_user_has_chosen(monkeypatch):
    assert compiler_options() is None
    with lowering_for("cuda"):
        options = compiler_options()
        monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_enable_command_buffer=")
        assert compiler_options() is None
    assert options["xla_gpu_enable_command_buffer"].endswith("FUSION,WHILE")
    jax.jit(lambda: 1).lower().compile(options)  # XLA refuses an option that it cannot read.
