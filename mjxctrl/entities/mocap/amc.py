"""Reads the .amc files of the CMU database, as motions of the CMU humanoid."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import mujoco
import numpy as np
import scipy

from mjxctrl.entities.mocap.clip import Motion
from mjxctrl.errors import UsageError, unknown

MAX_BYTES = 64 * 2**20
MAX_SAMPLES = 10**6
_FRAMES_A_SECOND = 120
_METRES_A_UNIT = 0.056444

_LIMB_AXES = {
    "clavicle": "yz", "humerus": "xyz", "radius": "x", "wrist": "y", "hand": "xz", "fingers": "x",
    "thumb": "xz", "femur": "xyz", "tibia": "x", "foot": "xz", "toes": "x",
}  # fmt: skip
_AXES = {
    **dict.fromkeys(("lowerback", "upperback", "thorax", "lowerneck", "upperneck", "head"), "xyz"),
    **{side + bone: axes for side in "lr" for bone, axes in _LIMB_AXES.items()},
}
_WIDTHS = {"root": 6} | {bone: len(axes) for bone, axes in _AXES.items()}
JOINTS = tuple(f"{bone}r{axis}" for bone, axes in _AXES.items() for axis in axes)

Frame = dict[str, list[float]]


def read(path: Path, timestep: float, joints: Sequence[str], scale: float = 1.0) -> Motion:
    """Resamples the file every `timestep` seconds, for a free body with these hinges.

    `scale` is the size of that body beside the suite's `humanoid_CMU`.
    """
    if not 0 < timestep < math.inf:
        raise UsageError(f"timestep must be a positive number of seconds; got {timestep}.")
    recorded = _to_qpos(_read(path), joints, scale)
    seconds = (len(recorded) - 1) / _FRAMES_A_SECOND
    if seconds / timestep > MAX_SAMPLES:
        raise UsageError(f"That timestep makes over {MAX_SAMPLES:,} samples. Choose a longer one.")
    time = timestep * np.arange(math.floor(seconds / timestep + 1e-9) + 1)
    frame_times = np.arange(len(recorded)) / _FRAMES_A_SECOND
    degree = min(3, len(recorded) - 1)
    qpos = scipy.interpolate.make_interp_spline(frame_times, recorded, k=degree)(time)
    qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
    changes = np.delete(np.diff(qpos, axis=0), 6, axis=1)
    for change, before, after in zip(changes, qpos, qpos[1:], strict=False):
        mujoco.mju_subQuat(change[3:6], after[3:7], before[3:7])
    return Motion(qpos, changes / timestep, time)


def _to_qpos(bones: dict[str, np.ndarray], joints: Sequence[str], scale: float) -> np.ndarray:
    root = bones["root"]
    from_euler = scipy.spatial.transform.Rotation.from_euler
    y_up_to_z_up = from_euler("x", 90, degrees=True)
    positions = scale * _METRES_A_UNIT * y_up_to_z_up.apply(root[:, :3])
    quats = (y_up_to_z_up * from_euler("xyz", root[:, 3:])).as_quat(scalar_first=True)
    # An angle that wraps round flips the quaternion's sign, which a spline must not see.
    flips = np.where(np.sum(quats[1:] * quats[:-1], axis=1) < 0, -1, 1)
    quats *= np.cumprod([1, *flips])[:, None]
    angles = dict(zip(JOINTS, np.hstack([bones[x] for x in _AXES]).T, strict=True))
    return np.column_stack([positions, quats, *(angles[x] for x in joints)])


def _read(path: Path) -> dict[str, np.ndarray]:
    """Each bone's values, (frames, channels), with angles in radians."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Split the motion.")
    lines = content.decode("utf-8-sig", errors="replace").lower().splitlines()
    rows = [(n, words) for n, line in enumerate(lines, 1) if (words := line.split("#")[0].split())]
    try:
        frames = list(_frames([row for row in rows if not row[1][0].startswith(":")]))
    except UsageError as error:
        raise UsageError(f"{path}, {error}") from None
    if len(frames) < 2:
        raise UsageError(f"{path} has {len(frames)} frames, and a motion needs two or more.")
    unit = 1 if any(words == [":radians"] for _, words in rows) else math.pi / 180
    scales = dict.fromkeys(_AXES, np.array(unit)) | {"root": np.repeat([1, unit], 3)}
    return {bone: scale * [frame[bone] for frame in frames] for bone, scale in scales.items()}


def _frames(rows: list[tuple[int, list[str]]]) -> Iterator[Frame]:
    starts = [i for i, (_, words) in enumerate(rows) if len(words) == 1 and words[0].isdecimal()]
    if rows and starts[:1] != [0]:
        raise UsageError(f"line {rows[0][0]}: expected a frame number. Is this an .amc file?")
    for count, (start, end) in enumerate(zip(starts, [*starts[1:], len(rows)], strict=False)):
        line, (number,) = rows[start]
        if float(number) != (expected := float(rows[0][1][0]) + count):
            raise UsageError(f"line {line}: expected frame {expected:.0f}, and found {number}.")
        frame: Frame = {}
        for bone_line, (bone, *values) in rows[start + 1 : end]:
            frame[bone] = _values(bone_line, bone, values, frame)
        if missing := [bone for bone in _WIDTHS if bone not in frame]:
            raise UsageError(
                f"line {line}: frame {number} is truncated: it lacks {', '.join(missing)}."
            )
        yield frame


def _values(line: int, bone: str, words: list[str], frame: Frame) -> list[float]:
    if bone not in _WIDTHS:
        raise UsageError(f"line {line}: {unknown('bone', bone[:40], _WIDTHS)}")
    if bone in frame:
        raise UsageError(f"line {line}: {bone} appears twice in one frame.")
    try:
        values = [float(word) for word in words]
    except ValueError:
        values = []
    if len(values) != _WIDTHS[bone] or not all(map(math.isfinite, values)):
        found = " ".join(words)[:80]
        raise UsageError(
            f"line {line}: {bone} needs {_WIDTHS[bone]} finite numbers; got {found!r}."
        )
    return values
