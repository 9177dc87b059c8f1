"""The joints' positions and velocities in one clip, from which soccer's humanoids start."""

import os
from pathlib import Path

import numpy as np

from mjxctrl.entities.mocap import amc, downloads, hdf5
from mjxctrl.entities.mocap.clip import refusal
from mjxctrl.entities.mocap.sources import is_amc
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.errors import UsageError

_TIMESTEP = 0.03


def read(clips: str | os.PathLike[str], walker: Walker) -> np.ndarray:
    """(frames, 2, joints). Of an HDF5 file with several clips, it takes dm_control's choice."""
    if not isinstance(clips, str | os.PathLike):
        raise UsageError(f"clips must be the path of an HDF5 or an .amc file; got {clips!r}.")
    path, joints = Path(clips).expanduser(), [x.name for x in walker.joints]
    if set(joints) != set(amc.JOINTS):
        raise UsageError("Only humanoids start from clips. Load soccer/humanoid, or give no clips.")
    if is_amc(path):
        motion = amc.read(path, _TIMESTEP, joints)
        qpos, qvel = motion.qpos[:, 7:], motion.qvel[:, 6:]
    else:
        names = hdf5.names(path)
        (clip,) = hdf5.read(path, names if len(names) == 1 else [downloads.SOCCER_START], False)
        qpos, qvel = clip.features["joints"], clip.features["joints_velocity"][:-1]
        if {qpos.shape[1], qvel.shape[1]} != {len(joints)}:
            raise refusal(clip.name, f"lacks the humanoid's {len(joints)} joints. Give a CMU clip.")
    return np.stack([qpos, np.pad(qvel, [(0, 1), (0, 0)])], 1)  # The last frame is at rest.
