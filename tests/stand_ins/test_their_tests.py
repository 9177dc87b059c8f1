"""dm_control's own installed tests, with their imports pointed at mjxctrl."""

import builtins
import functools
import importlib.util
import re
import types
import unittest
from pathlib import Path

import pytest

import mjxctrl
from mjxctrl import registry
from tests.support import quick_only

REDIRECTED = re.compile(r"^dm_control(?=\.suite|\.utils)")
OF_ITS_OWN_CLASSES_OR_WORDING = {
    "suite/loader": {"test_load_with_kwargs", "test_load_without_kwargs"},
    "suite/wrappers/pixels": set(),
    "suite/wrappers/mujoco_profiling": set(),
    "utils/rewards": {
        "test_tolerance_bad_value_at_margin",
        "test_tolerance_incorrect_bounds_order",
        "test_tolerance_negative_margin",
        "test_tolerance_unknown_sigmoid",
    },
    "utils/transformations": {f"test_euler_to_rmat_special{i}" for i in (0, 1)},  # A private name.
}


def redirected(name, globals=None, locals=None, fromlist=(), level=0):
    is_suite = (name, fromlist) == ("dm_control", ("suite",))
    name = "mjxctrl" if is_suite else REDIRECTED.sub("mjxctrl", name)
    return __import__(name, globals, locals, fromlist, level)


def cases(subject):
    path = Path(importlib.util.find_spec("dm_control").origin).parent / f"{subject}_test.py"
    module = types.ModuleType("theirs")
    module.__builtins__ = vars(builtins) | {"__import__": redirected}
    exec(compile(path.read_text(), path, "exec"), vars(module))
    assert any(getattr(x, "__name__", "").startswith("mjxctrl") for x in vars(module).values())
    return [x for group in unittest.defaultTestLoader.loadTestsFromModule(module) for x in group]


def failures(chosen):
    result = unittest.TestSuite(chosen).run(unittest.TestResult())
    assert result.testsRun == len(chosen) > 0
    return {case._testMethodName: text for case, text in result.failures + result.errors}


@pytest.mark.parametrize("subject", OF_ITS_OWN_CLASSES_OR_WORDING)
def test_they_pass_but_for_those_listed(subject):
    failed = failures(cases(subject))
    assert set(failed) == OF_ITS_OWN_CLASSES_OR_WORDING[subject], failed
    assert all(
        re.search("is not an instance of|Exception message|attribute '_", x)
        for x in failed.values()
    )


@pytest.mark.parametrize("name", quick_only(mjxctrl.names("suite"), ["cartpole/swingup"]))
def test_the_suites_pass(name, monkeypatch):
    monkeypatch.setattr(registry, "load", functools.cache(registry.load))  # It compiles once.
    words = [repr(x) for x in name.split("/")]
    chosen = [
        case
        for case in cases("suite/suite")
        if all(x in case.id() for x in words) or case.id().endswith("test_constants")
    ]
    assert len(chosen) >= 9
    failed = failures(chosen)
    if name == "quadruped/escape":
        # With its seed, one of our rays hits nothing in two episodes. In six seeds, dm_control's
        # own task did that once too.
        assert re.search(r"constant elements:\s+rangefinder", failed.popitem()[1])
    assert failed == {}
