"""`mjxctrl eval`."""

from pathlib import Path
from typing import Annotated

import typer

from mjxctrl.cli import common
from mjxctrl.cli.episodes import Count, Video, run
from mjxctrl.cli.trained import open_run
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.transforms.traces import use_cache


def command(
    folder: Annotated[Path, typer.Argument(help="A run: the --out of `mjxctrl train`.")],
    episodes: Count = 100,
    seed: common.Seed = 0,
    backend: common.RunBackend = None,
    renderer: Annotated[
        str | None,
        typer.Option(
            help="What draws a policy's pixels: faithful, jax or mujoco, if not the run's."
        ),
    ] = None,
    video: Video = None,
    camera: common.Camera = None,
    as_json: common.AsJson = False,
    own_task: common.OwnTask = None,
) -> None:
    """Score a run's deterministic policy, by default over 100 episodes."""
    common.use_all_cores()
    use_cache()
    task, env, policy = open_run(folder, backend, own_task, renderer)
    results = run(env, policy, episodes, seed, video, camera)
    pixels = compiled_task(env).observer.pixels
    drawn = {"renderer": pixels.renderer} if pixels else {}
    if as_json:
        asked = {"task": task, "backend": env.backend, "episodes": episodes, "seed": seed}
        returns = {"mean_return": results.returns.mean(), "returns": results.returns.tolist()}
        common.print_json(asked | drawn | returns | {"flags": results.flags})
    else:
        common.print_rows(
            {task: f"{episodes:,} episodes on {env.backend}"} | drawn | results.rows()
        )
