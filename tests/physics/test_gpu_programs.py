"""Steps compiled for an H100, which takes the `cuda` extra and no GPU."""

import pytest

import mjxctrl
from benchmarks.census import census
from mjxctrl import registry
from tests.support import COMPOSED_ON_KERNEL

pytestmark = pytest.mark.sweep


@pytest.mark.parametrize("name", [*mjxctrl.names("suite"), *COMPOSED_ON_KERNEL])
def test_the_kernels_build_for_sm_80_and_sm_90_and_a_step_is_a_few_launches(name):
    figures = census(mjxctrl.load(name, backend="kernel", **registry.without_camera(name)))
    assert figures["registers"] > 0
    if name not in COMPOSED_ON_KERNEL:
        assert figures["launches"] <= 100
        assert figures["round trips"] <= 3


@pytest.mark.parametrize(("name", "most"), [("walker/walk", 2715), ("humanoid/run", 2200)])
def test_the_launches_of_a_step_on_mjx(name, most):
    assert census(mjxctrl.load(name))["launches"] <= most
