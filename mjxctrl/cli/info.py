"""`mjxctrl info`."""

from pathlib import Path
from typing import Annotated

import typer

from mjxctrl import registry
from mjxctrl.cli import common, robots, tasks
from mjxctrl.composer.environment import compiled_task


def command(
    context: typer.Context,
    task: Annotated[
        str, typer.Argument(help="A task, file.py:name, or a model such as robot.xml.")
    ],
    backend: common.Backend = "mjx",
    as_json: common.AsJson = False,
) -> None:
    """Show a task's specs, clock and stages of physics, or which backends take a model."""
    if task.lower().endswith(robots.SUFFIXES):
        robots.show(Path(task), as_json)
        return
    env = tasks.load(task, common.chosen_backend(context), backend)
    tags = () if tasks.is_reference(task) else registry.tags(task)
    action, model = env.action_spec(), compiled_task(env).backend.mj_model
    observations = {key: spec.shape for key, spec in env.observation_spec().items()}
    stages = compiled_task(env).backend.describe()
    if as_json:
        bounds = {"minimum": action.minimum.tolist(), "maximum": action.maximum.tolist()}
        common.print_json(
            {
                "task": task,
                "tags": tags,
                "backend": env.backend,
                "players": env.num_players,
                "action": {"shape": action.shape, **bounds},
                "observation": observations,
                "control_timestep": env.control_timestep,
                "physics_timestep": model.opt.timestep,
                "episode_length": env.episode_length,
                "stages": stages,
            }
        )
        return
    length = env.episode_length
    common.print_rows(
        {
            "task": f"{task} ({', '.join(tags)})" if tags else task,
            **({"players": f"{env.num_players}, on the first axis"} if env.num_players else {}),
            "action": f"{action.shape} in [{action.minimum.min():g}, {action.maximum.max():g}]",
            "observation": "\n".join(f"{key} {shape}" for key, shape in observations.items()),
            "step": f"{env.control_timestep:g} s, in physics steps of {model.opt.timestep:g} s",
            "episode": f"{length} steps" if length else "no time limit",
            "model": f"{model.nbody - 1} bodies, {model.nv} degrees of freedom",
            f"{env.backend} stages": "\n".join(f"{stage}: {by}" for stage, by in stages.items()),
        }
    )
