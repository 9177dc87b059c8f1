"""Finds the CMU clips that dm_control has downloaded. mjxctrl downloads nothing itself."""

import importlib.util
from pathlib import Path

from mjxctrl.errors import UsageError

FILES = {2019: "cmu_2019_08756c01.h5", 2020: "cmu_2020_dfe3e9e0.h5"}
_SOURCE = "https://storage.googleapis.com/dm_control/"
_FOLDER = "~/.dm_control"

_WALKS = {16: [*range(22, 35), 47, 58], 47: [1], 56: [1], 69: [*range(1, 6), *range(20, 34)]}
WALK_TINY = tuple(f"CMU_{x:03}_{trial:02}" for x, trials in _WALKS.items() for trial in trials)
"""The two minutes of walking that dm_control's example tracks."""

SOCCER_START = "CMU_077_02"


def find(version: int) -> Path | None:
    return next((path for x in folders() if (path := x / FILES[version]).is_file()), None)


def require(version: int) -> Path:
    if (path := find(version)) is None:
        raise UsageError(
            f"This task needs motion capture. Download dm_control's, which is about 480 MB, from "
            f"{_SOURCE}{FILES[version]} into the folder {_FOLDER}. Or give the path of an HDF5 "
            f"file or of .amc files as clips=."
        )
    return path


def folders() -> list[Path]:
    package = importlib.util.find_spec("dm_control")  # Finds it without importing it.
    installed = package.submodule_search_locations if package else None
    return [*(Path(x, "locomotion/mocap") for x in installed or ()), Path(_FOLDER).expanduser()]
