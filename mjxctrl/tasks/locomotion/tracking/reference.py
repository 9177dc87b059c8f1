"""The frames of all clips, one after another, and the frames at which an episode may start."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl.entities.mocap.clip import Clip, refusal
from mjxctrl.errors import UsageError, check_count
from mjxctrl.physics.transforms.tables import Table


class Reference:
    """A frame is counted from its clip's start step. The other arguments are `Tracking`'s.

    Attributes:
      frames: How many each clip has, from its start step to its end step.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        weights: Sequence[float] | None,
        start_steps: Sequence[int] | None,
        end_steps: Sequence[int] | None,
        look_ahead: int,
        min_steps: int,
        at_clip_start: bool,
    ):
        shares = _one_each("weights", weights, [1.0] * len(clips))
        starts = _one_each("start_steps", start_steps, [0] * len(clips))
        ends = _one_each("end_steps", end_steps, [x.frames for x in clips])
        if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any()):
            raise UsageError(f"weights must be 0 or more, and not all 0; got {weights!r}.")
        for clip, start, end in zip(clips, starts.tolist(), ends.tolist(), strict=True):
            check_count(f"The start step of {clip.name!r}", start, 0, clip.frames - 1)
            check_count(f"The end step of {clip.name!r}", end, start + 1, clip.frames)
            if end - start <= (least := look_ahead + (1 if at_clip_start else min_steps)):
                raise refusal(
                    clip.name,
                    f"has too few frames: {end - start}, where ref_steps and min_steps need "
                    f"{least + 1}. Lower those, or leave it out with clip_ids.",
                )
        # As in dm_control, an end step is itself a frame of the clip.
        kept = [slice(start, end + 1) for start, end in zip(starts, ends, strict=True)]
        self._rows = {
            name: np.concatenate([x.features[name][y] for x, y in zip(clips, kept, strict=True)])
            for name in clips[0].features
        }
        self._tables = {name: Table(x) for name, x in self._rows.items()}
        self.frames = np.minimum(ends + 1, [x.frames for x in clips]) - starts
        self._first_rows = np.cumsum(self.frames) - self.frames
        self._starts = np.where(at_clip_start, 1, ends - starts - look_ahead - min_steps)
        self._chances = shares * self._starts / (shares @ self._starts)

    def draw(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A clip and a frame. Each start is as likely as its clip's weight says."""
        clip_key, frame_key = jax.random.split(key)
        clip = jax.random.choice(clip_key, len(self._chances), p=self._chances)
        return clip, jax.random.randint(frame_key, (), 0, jnp.asarray(self._starts)[clip])

    def look_up(self, feature: str, clip: ArrayLike, frame: ArrayLike) -> jax.Array:
        """Past a clip's end, its last frame."""
        frame = jnp.clip(frame, 0, jnp.asarray(self.frames)[clip] - 1)
        return self._tables[feature][jnp.asarray(self._first_rows)[clip] + frame]

    def on_host(self, clip: int, frame: int) -> dict[str, np.ndarray]:
        row = self._first_rows[clip] + min(frame, self.frames[clip] - 1)
        return {name: x[row] for name, x in self._rows.items()}


def _one_each(name: str, given: Sequence[float] | None, default: Sequence[float]) -> np.ndarray:
    values = np.asarray(default if given is None else given)
    if values.shape != (len(default),) or values.dtype.kind not in "iuf":
        raise UsageError(
            f"{name} must have a number for each of the {len(default)} clips; got {given!r}."
        )
    return values
