"""Scanned and motion-capture bodies, read from the data files of an installed dm_control."""

import importlib.util
from pathlib import Path

import mujoco

from mjxctrl.errors import UsageError

INSTALL = 'pip install --no-deps "dm_control>=1.0.54"'


def read_model(relative_path: str) -> mujoco.MjSpec:
    package = importlib.util.find_spec("dm_control")  # Finds it without importing it.
    if package is None or package.origin is None:
        raise UsageError(
            f"This task needs {relative_path} from dm_control's data files. They need none of its "
            f"dependencies, so on any Python: {INSTALL}"
        )
    return mujoco.MjSpec.from_file(str(Path(package.origin).parent / relative_path))
