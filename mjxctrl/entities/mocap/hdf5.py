"""Reads clips from a file in dm_control's HDF5 layout, which docs/tracking.md describes."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np

from mjxctrl.entities.mocap.clip import Clip, Prop, check_finite, check_size, refusal
from mjxctrl.errors import UsageError, unknown

_WALKER = "walkers/walker_0"
_FEATURES = (
    "position", "quaternion", "joints", "velocity", "angular_velocity", "joints_velocity",
    "center_of_mass", "end_effectors", "appendages", "body_positions", "body_quaternions",
)  # fmt: skip
_PROP_FEATURES = {"prop_positions": "position", "prop_quaternions": "quaternion"}
_SHAPES = {1: "sphere", 2: "box"}
_SIZES = {"sphere": 1, "box": 3}

Datasets = dict[str, list[h5py.Dataset]]  # Those of each feature, which go side by side.


def names(path: Path) -> list[str]:
    with _opened(path) as file:
        return sorted(file)


def read(path: Path, chosen: Sequence[str], with_props: bool, numbers: int = 0) -> list[Clip]:
    """`numbers` have been read from other files. Sizes are checked before any array is read."""
    with _opened(path) as file:
        found = []
        for name in chosen:
            if not isinstance(group := file.get(name), h5py.Group):
                raise unknown(f"clip in {path}:", name, sorted(set(file) - {name}))
            props = _prop_groups(name, group) if with_props else []
            datasets = _datasets(name, group, props)
            numbers += sum(x.size for each in datasets.values() for x in each)
            check_size(name, numbers)
            found.append((name, group, props, datasets))
        return [_clip(*x) for x in found]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Give an HDF5 file of clips, or .amc files.")
    try:
        with h5py.File(path) as file:
            yield file
    except OSError as error:
        raise UsageError(
            f"Cannot read {path} as HDF5: {error}. Give a whole file in dm_control's layout, or "
            f"one whose name ends in .amc."
        ) from None


def _prop_groups(name: str, group: h5py.Group) -> list[h5py.Group]:
    paths = [f"props/prop_{i}" for i in range(len(group.get("props", ())))]
    for path in paths:
        if not isinstance(group.get(path), h5py.Group):
            raise refusal(name, f"lacks the group {path}. Number its props from 0.")
    return [group[x] for x in paths]


def _datasets(name: str, group: h5py.Group, props: list[h5py.Group]) -> Datasets:
    frames = int(_positive(name, group, "num_steps")[0])

    def find(path: str) -> h5py.Dataset:
        if not isinstance(x := group.get(path), h5py.Dataset):
            raise refusal(name, f"lacks the array {path}. Add it, or leave the clip out.")
        if x.dtype.kind not in "iuf" or x.ndim != 2 or x.shape[1] != frames:
            raise refusal(
                name,
                f"has {x.dtype} of shape {x.shape} in {path}. It needs numbers, with a column for "
                f"each of its {frames} frames.",
            )
        return x

    datasets = {x: [find(f"{_WALKER}/{x}")] for x in _FEATURES}
    for feature, own in _PROP_FEATURES.items():
        datasets |= {feature: [find(f"{x.name}/{own}") for x in props]} if props else {}
    return datasets


def _clip(name: str, group: h5py.Group, props: list[h5py.Group], datasets: Datasets) -> Clip:
    features = {key: np.vstack([x[()] for x in each]).T for key, each in datasets.items()}
    check_finite(name, features)
    timestep = float(_positive(name, group, "dt")[0])
    return Clip(name, timestep, features, tuple(_prop(name, x) for x in props))


def _prop(name: str, group: h5py.Group) -> Prop:
    if (shape := _SHAPES.get(_positive(name, group, "shape")[0])) is None:
        raise refusal(name, f"has an unknown shape in {group.name}. Use one of {_SHAPES}.")
    size, (mass,) = _positive(name, group, "size", _SIZES[shape]), _positive(name, group, "mass")
    label = np.strings.decode(np.bytes_(group.attrs.get("name", "prop")), errors="replace")
    return Prop(str(label), shape, np.resize(size, 3), float(mass))


def _positive(name: str, group: h5py.Group, attribute: str, count: int = 1) -> np.ndarray:
    values = np.ravel(group.attrs.get(attribute, ()))
    is_usable = values.dtype.kind in "iuf" and len(values) == count
    if not (is_usable and all(0 < x < math.inf for x in values)):
        wanted = "a positive number" if count == 1 else f"{count} positive numbers"
        raise refusal(name, f"needs {wanted} in the attribute {attribute} of {group.name}.")
    return values
