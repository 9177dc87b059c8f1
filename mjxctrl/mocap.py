"""Motion capture from the CMU database, as trajectories of `humanoid_CMU`."""

import os
from pathlib import Path

from mjxctrl import registry
from mjxctrl.entities.mocap import amc
from mjxctrl.entities.mocap.clip import Motion

__all__ = ["Motion", "convert"]


def convert(path: str | os.PathLike[str], timestep: float) -> Motion:
    """Reads an .amc file of up to 64 MiB, and resamples it every `timestep` seconds."""
    model = registry.spec("humanoid_CMU/stand").compile()
    return amc.read(Path(path), timestep, [model.joint(i).name for i in range(1, model.njnt)])
