"""Recorded motion: as positions and velocities alone, and with all that tracking compares."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mjxctrl.errors import UsageError

MAX_NUMBERS = 2**27
"""In all the clips of a task. That is three hours of the CMU humanoid."""


class Motion(NamedTuple):
    """Positions and velocities of a walker, with a row for each sample.

    Attributes:
      qpos: The root's position and quaternion, and then the joints' positions.
      qvel: `qvel[t]` leads from `qpos[t]` to `qpos[t + 1]`, so it has one row fewer.
      time: In seconds, evenly spaced.
    """

    qpos: np.ndarray
    qvel: np.ndarray
    time: np.ndarray


class Prop(NamedTuple):
    """An object in a clip. Its `shape` is "sphere" or "box", and `size` is a geom's."""

    name: str
    shape: str
    size: np.ndarray
    mass: float


class Clip(NamedTuple):
    """`features` has arrays of (frames, numbers), under dm_control's names for them."""

    name: str
    timestep: float
    features: Mapping[str, np.ndarray]
    props: tuple[Prop, ...] = ()

    @property
    def frames(self) -> int:
        return len(self.features["joints"])


def refusal(name: str, reason: str) -> UsageError:
    return UsageError(f"The clip {name!r} {reason}")


def check_size(name: str, numbers_so_far: int) -> None:
    if numbers_so_far > MAX_NUMBERS:
        raise refusal(
            name,
            f"takes the clips past the limit of {MAX_NUMBERS:,} numbers. Choose fewer with "
            f"clip_ids, or shorter ones.",
        )


def check_finite(name: str, arrays: Mapping[str, np.ndarray]) -> None:
    for key, values in arrays.items():
        for frame in np.argwhere(~np.isfinite(values))[:1, 0]:
            raise refusal(
                name,
                f"has a NaN or an infinity in {key}, at frame {frame}. Repair it, or leave the "
                f"clip out with clip_ids.",
            )
