"""Imports MuJoCo and MJX quietly, quickly, and even where OpenGL is broken.

MJX imports Warp, trimesh and some of SciPy, which takes seconds. It is given stand-ins for them,
which import the real modules when it first uses one.
"""

import contextlib
import gc
import importlib.util
import io
import os
import pkgutil
import sys
from types import ModuleType
from unittest import mock

_MUJOCO_WARP = "mujoco.mjx.third_party.mujoco_warp"
_PUT_OFF = {
    "warp": ("warp", _MUJOCO_WARP, f"{_MUJOCO_WARP}._src"),
    "trimesh": ("trimesh",),
    "scipy.spatial": ("scipy.spatial",),
}
_stand_ins: dict[str, ModuleType] = {}  # Only while MJX is being imported.


class _StandIn(ModuleType):
    """For a module, or for something in one that MJX names while it is being imported."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if _stand_ins:
            return _StandIn(f"{self.__name__}.{name}")
        return getattr(pkgutil.resolve_name(self.__name__), name)


def _import_mujoco() -> None:
    try:
        importlib.import_module("mujoco")
    except (AttributeError, OSError):  # MUJOCO_GL names a library that is not installed.
        with mock.patch.dict(os.environ, MUJOCO_GL="disable"):
            importlib.import_module("mujoco")


def _import_mjx() -> None:
    for package, names in _PUT_OFF.items():
        if package not in sys.modules and importlib.util.find_spec(package):
            _stand_ins.update({name: _StandIn(name) for name in names})
    sys.modules.update(_stand_ins)
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # It prints two lines without Warp.
            importlib.import_module("mujoco.mjx")
    finally:
        while _stand_ins:
            del sys.modules[_stand_ins.popitem()[0]]


with contextlib.ExitStack() as _afterwards:
    if gc.isenabled():  # A fifth of the time would go to looking for garbage.
        gc.disable()
        _afterwards.callback(gc.enable)
    _import_mujoco()
    _import_mjx()
