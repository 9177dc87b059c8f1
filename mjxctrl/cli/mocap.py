"""`mjxctrl mocap`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, cast

import jax
import numpy as np
import typer
from rich.console import Console
from rich.progress import track

from mjxctrl import mocap, registry
from mjxctrl.cli import common
from mjxctrl.cli.video import Film
from mjxctrl.composer.env import Env
from mjxctrl.composer.state import State
from mjxctrl.entities.mocap import hdf5
from mjxctrl.errors import UsageError
from mjxctrl.tasks.locomotion.tracking.task import Tracking

_HDF5_SUFFIXES = ".h5", ".hdf5"


def command(
    amc: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="An .amc file, or an HDF5 file in dm_control's layout."
        ),
    ],
    video: Annotated[Path, typer.Option(help="Where to write it: an .mp4 or a .gif.")],
    clip: Annotated[str | None, typer.Option(help="Of an HDF5 file; by default the first.")] = None,
    walker_version: Annotated[int, typer.Option(help="Of an HDF5 file: 2019 or 2020.")] = 2020,
    camera: common.Camera = None,
    as_json: common.AsJson = False,
) -> None:
    """Play a motion capture clip on the CMU humanoid, into a video."""
    if is_hdf5 := amc.suffix.lower() in _HDF5_SUFFIXES:
        env = registry.load(
            "locomotion/cmu_humanoid_tracking", backend="mujoco", clips=amc,
            clip_ids=[clip] if clip else hdf5.names(amc)[:1], walker_version=walker_version,
            ref_steps=[0], min_steps=1, props=True, ghost_offset=None,
        )  # fmt: skip
        camera = camera or "walker/front_side"
    elif clip:
        raise UsageError("An .amc file has one clip. Leave --clip out.")
    else:
        env = registry.load("humanoid_CMU/stand", backend="mujoco")
    film = Film(env, video, common.parse_camera(camera), visualize_reward=False)
    state, _ = env.reset(jax.random.key(0))
    seconds_a_frame = film.steps_a_frame * env.control_timestep
    if is_hdf5:
        frames = np.arange(0, cast(Tracking, env.task).clip_lengths[0], film.steps_a_frame)
        states = _in_clip(env, state, frames)
    else:
        frames = mocap.convert(amc, seconds_a_frame).qpos
        named = state.physics.named
        states = (state.replace(physics=named.data.qpos.at[:].set(x)) for x in frames)
    with film:
        for x in track(
            states, "Filming", len(frames), console=Console(stderr=True), transient=True
        ):
            film.add(x)
    seconds = round((len(frames) - 1) * seconds_a_frame, 6)
    result = {"video": str(video), "frames": len(frames), "seconds": seconds}
    (common.print_json if as_json else common.print_rows)(result)


def _in_clip(env: Env, state: State, frames: np.ndarray) -> Iterator[State]:
    start_at = jax.jit(cast(Tracking, env.task).start_at)
    return (state.replace(physics=start_at(state.physics, 0, x)) for x in frames)
