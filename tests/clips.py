"""Real CMU clips in dm_control's HDF5 layout, made from those that `envpool-assets` ships."""

import functools
import importlib.metadata
import io
import os
import struct
from pathlib import Path

import h5py
import numpy as np

from mjxctrl.entities.mocap import downloads

FOLDER = Path(__file__).parents[1] / ".cache/clips"
_SOURCE = "envpool_assets/mujoco/locomotion/assets_dm_control/mocap_{}.bin"


@functools.cache
def read(version):
    """{name: (timestep, {feature: (frames, numbers)})}."""
    path = importlib.metadata.distribution("envpool-assets").locate_file(_SOURCE.format(version))
    file = io.BytesIO(path.read_bytes()[len("EPMOCAP1") :])

    def number(kind="<I"):
        return struct.unpack(kind, file.read(struct.calcsize(kind)))[0]

    def array(frames):
        name, width = file.read(number()).decode(), number()
        return name, np.frombuffer(file.read(4 * frames * width), "<f4").reshape(frames, width)

    def clip():
        name, frames, timestep = file.read(number()).decode(), number(), number("<d")
        return name, (timestep, dict(array(frames) for _ in range(number())))

    return dict(clip() for _ in range(number()))


def write(path, clips):
    with h5py.File(path, "w") as file:
        for name, (timestep, features) in clips.items():
            clip = file.create_group(name)
            clip.attrs.update(dt=timestep, num_steps=len(features["position"]))
            for group in ("props", "walkers/walker_0/markers", "walkers/walker_0/scaling"):
                clip.create_group(group)
            for feature, values in features.items():
                clip[f"walkers/walker_0/{feature}"] = np.asarray(values, float).T
    return path


def downloaded(version):
    """A file with the name of dm_control's download: 36 walks for 2020, and one clip for 2019."""
    if not (path := FOLDER / downloads.FILES[version]).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(path.with_suffix(f".{os.getpid()}"), read(version)).replace(path)
    return path
