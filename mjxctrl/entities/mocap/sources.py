"""From what a user gives as `clips` to clips of one walker."""

import collections
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from mjxctrl.entities.mocap import amc, hdf5
from mjxctrl.entities.mocap.clip import Clip, Motion, refusal
from mjxctrl.entities.mocap.subject import Subject
from mjxctrl.errors import UsageError, unknown

Source: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Motion]
"""A file or a folder of .amc files, a list of those, or motions by name."""

_AMC_TIMESTEP = 0.03  # That of dm_control's clips.
_THIGH = 0.404945  # Metres, in the skeleton that .amc files are read for.
_BELOW_GROUND = 0.1  # The share of an .amc file's frames in which a foot may be.


def load(source: Source, ids: Sequence[str] | None, subject: Subject, props: bool) -> list[Clip]:
    """Those with these `ids`, or all. They have one timestep, and props of the same shapes."""
    places = _places(source)
    ids = list(places) if ids is None else [ids] if isinstance(ids, str) else list(ids)
    if not ids:
        raise UsageError("There are no clips. Give an HDF5 file that has some, or .amc files.")
    by_file, found = collections.defaultdict(list), dict[str, Clip]()
    for name in dict.fromkeys(ids):
        if name not in places:
            raise unknown("clip", name, places)
        if isinstance(place := places[name], Path) and not is_amc(place):
            by_file[place].append(name)
    for path, names in by_file.items():
        found |= {x.name: subject.fitted(x) for x in hdf5.read(path, names, props, _size(found))}
    timestep = next((x.timestep for x in found.values()), _AMC_TIMESTEP)
    for name, place in places.items():
        if name in ids and name not in found:
            motion = _read_amc(name, place, timestep, subject) if isinstance(place, Path) else place
            found[name] = subject.record(name, motion, _size(found))
    clips = [found[x] for x in ids]
    for clip in clips:
        _check_alike(clip, clips[0])
    return clips


def is_amc(path: Path) -> bool:
    return path.suffix.lower() == ".amc"


def _places(source: Source) -> Mapping[str, Path | Motion]:
    if isinstance(source, Mapping) and all(isinstance(x, Motion) for x in source.values()):
        return source
    given = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(x, str | os.PathLike) for x in given):
        raise UsageError(
            f"clips must be a path, a list of paths, or a dict of mocap.Motion by name; got "
            f"{type(source).__name__}."
        )
    places: dict[str, Path | Motion] = {}
    for entry in (Path(str(x)).expanduser() for x in given):
        for path in sorted(filter(is_amc, entry.iterdir())) if entry.is_dir() else [entry]:
            for name in [path.stem] if is_amc(path) else hdf5.names(path):
                if name in places:
                    raise refusal(name, f"is in {places[name]} and in {path}. Rename one.")
                places[name] = path
    return places


def _size(clips: Mapping[str, Clip]) -> int:
    return sum(x.size for clip in clips.values() for x in clip.features.values())


def _read_amc(name: str, path: Path, timestep: float, subject: Subject) -> Motion:
    """The file's subject had other legs, so the motion is raised or lowered to the ground."""
    joints = [x.name for x in subject.walker.joints]
    if set(joints) != set(amc.JOINTS):
        raise refusal(
            name,
            "is an .amc file, and so for the CMU humanoid. Give this walker an HDF5 file, or a "
            "dict of mocap.Motion.",
        )
    scale = float(np.linalg.norm(subject.walker.model.find("body", "ltibia").pos)) / _THIGH
    try:
        motion = amc.read(path, timestep, joints, scale)
    except UsageError as error:
        raise refusal(name, f"cannot be used. {error}") from None
    motion.qpos[:, 2] -= np.quantile(subject.lowest_points(motion.qpos), _BELOW_GROUND)
    return motion


def _check_alike(clip: Clip, first: Clip) -> None:
    if not np.isclose(clip.timestep, first.timestep, 1e-6, 0):
        raise refusal(
            clip.name,
            f"has frames {clip.timestep:g} s apart, and {first.name!r} has {first.timestep:g} s. "
            f"Resample it, or leave it out.",
        )
    shapes, wanted = ([prop.shape for prop in x.props] for x in (clip, first))
    if shapes != wanted:
        raise refusal(
            clip.name,
            f"has the props {shapes}, and {first.name!r} has {wanted}. Choose clips with the same "
            f"shapes, or set props=False.",
        )
