"""`mjxctrl mocap`."""

from pathlib import Path
from typing import Annotated

import jax
import typer
from rich.console import Console
from rich.progress import track

from mjxctrl import mocap, registry
from mjxctrl.cli import common
from mjxctrl.cli.video import Film


def command(
    amc: Annotated[Path, typer.Argument(help="An .amc file of the CMU motion capture database.")],
    video: Annotated[Path, typer.Option(help="Where to write it: an .mp4 or a .gif.")],
    camera: common.Camera = None,
    as_json: common.AsJson = False,
) -> None:
    """Play a motion capture file on the CMU humanoid, into a video."""
    env = registry.load("humanoid_CMU/stand", backend="mujoco")
    film = Film(env, video, common.parse_camera(camera), visualize_reward=False)
    motion = mocap.convert(amc, film.steps_a_frame * env.control_timestep)
    state, _ = env.reset(jax.random.key(0))
    with film:
        for qpos in track(motion.qpos, "Filming", console=Console(stderr=True), transient=True):
            film.add(state.replace(physics=state.physics.named.data.qpos.at[:].set(qpos)))
    result = {"video": str(video), "frames": len(motion.qpos), "seconds": round(motion.time[-1], 6)}
    (common.print_json if as_json else common.print_rows)(result)
