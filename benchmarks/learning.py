"""Scores finished runs in the environment that they were trained in, and in dm_control itself.

    python benchmarks/learning.py runs

A policy that was trained from pixels sees dm_control's own images there, which needs OpenGL.
Runs of other tasks than the suite's, or with variations or wrappers of their own, are skipped.
"""

import argparse
import collections
from pathlib import Path

import jax
import numpy as np
import tables
from dm_control import suite

import mjxctrl
from mjxctrl.agents.storage import metrics, runs
from mjxctrl.cli.trained import open_run
from mjxctrl.composer.environment import Environment
from mjxctrl.composer.rollout import Policy


def in_dm_control(task: str, policy: Policy, episodes: int) -> float:
    envs = [suite.load(*task.split("/"), task_kwargs={"random": i}) for i in range(episodes)]
    timesteps, total = [env.reset() for env in envs], 0.0
    while not timesteps[0].last():
        seen = jax.tree.map(lambda *xs: np.stack(xs), *(x.observation for x in timesteps))
        timesteps = [env.step(x) for env, x in zip(envs, np.asarray(policy(seen)), strict=True)]
        total += np.mean([x.reward for x in timesteps])
    return total


def on_dm_controls_images(config: runs.Config, policy: Policy, episodes: int) -> float:
    env = suite.load(*config.task.split("/"), task_kwargs={"random": 0})
    pixels, total = mjxctrl.Pixels(**config.task_options["pixels"]), 0.0
    count, repeat = (config.wrappers.get(x, 1) for x in ("frames", "action_repeat"))
    for _ in range(episodes):
        timestep, frames = env.reset(), collections.deque(maxlen=count)
        while not timestep.last():
            frame = env.physics.render(pixels.height, pixels.width, pixels.camera)
            frames.extend([frame] * (count if timestep.first() else 1))
            seen = np.stack(frames) if "frames" in config.wrappers else frame
            action = np.asarray(policy(timestep.observation | {"pixels": seen}))
            for _ in range(repeat):
                if not timestep.last():
                    timestep = env.step(action)
                    total += timestep.reward
    return total / episodes


def in_mjxctrl(env: Environment, policy: Policy, episodes: int) -> float:
    episode = jax.vmap(lambda key: mjxctrl.rollout(env, key, policy)[1].reward.sum())
    return float(jax.jit(episode)(jax.random.split(jax.random.key(0), episodes)).mean())


def is_as_in_dm_control(config: runs.Config) -> bool:
    if config.task not in mjxctrl.names("suite") or config.environment != {}:
        return False
    return bool(config.interface.pixels or not config.wrappers)


def row(folder: Path, episodes: int) -> str:
    config, last = runs.read_config(folder), metrics.read(folder)[-1]
    task, env, policy = open_run(folder, backend=None)
    if config.interface.pixels:
        theirs = on_dm_controls_images(config, policy, episodes)
    else:
        theirs = in_dm_control(task, policy, episodes)
    run = task, config.agent.upper(), config.seed, f"{last['steps']:,.0f}"
    scores = (f"{x:.0f}" for x in (in_mjxctrl(env, policy, episodes), theirs))
    return tables.row(*run, f"{last['seconds'] / 60:.1f}", *scores)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a run, or a folder with runs inside")
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    mjxctrl.use_cache()
    print(tables.heading("Task", "Agent", "Seed", "Steps", "Minutes", "mjxctrl", "dm_control"))
    for path in sorted(options.folder.rglob(runs.METRICS)):
        if is_as_in_dm_control(runs.read_config(path.parent)):
            print(row(path.parent, options.episodes), flush=True)


if __name__ == "__main__":
    main()
