"""`mjxctrl rollout`."""

import jax
import typer

from mjxctrl.cli import common, episodes, tasks
from mjxctrl.composer.rollout import scored_steps
from mjxctrl.physics.transforms.traces import use_cache


def command(
    context: typer.Context,
    task: common.TaskId,
    envs: episodes.Count = 1024,
    seed: common.Seed = 0,
    backend: common.Backend = "mjx",
    video: episodes.Video = None,
    camera: common.Camera = None,
    as_json: common.AsJson = False,
) -> None:
    """Run one episode of uniform random actions in many environments."""
    common.use_all_cores()
    use_cache()
    env = tasks.load(task, common.chosen_backend(context), backend)
    results, length = episodes.run(env, None, envs, seed, video, camera), scored_steps(env)
    if as_json:
        run = {"task": task, "backend": env.backend, "envs": envs, "seed": seed, "steps": length}
        figures = results._asdict()
        mean = figures.pop("returns").mean(0).tolist()  # One a player, if the task has players.
        common.print_json(run | {"mean_return": mean} | figures)
        return
    batch = f"{envs:,} environment{'s' * (envs > 1)}"
    common.print_rows(
        {task: f"{batch}, {length:,} steps, {env.backend} on {jax.default_backend()}"}
        | results.rows()
        | {
            "steps a second": f"{results.steps_per_second:,.0f}",
            "compile time": f"{results.compile_seconds:.1f} s",
        }
    )
