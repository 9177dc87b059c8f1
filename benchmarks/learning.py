"""Scores finished runs in dm_control itself and on `mjx`, and draws them beside published scores.

    python benchmarks/learning.py runs --plot docs/learning.png

It prints the table in docs/agents.md. The sources of the published scores are in published.csv.
Only built-in tasks as they come are scored. For pixels, use `mjxctrl eval --renderer mujoco`.
"""

import argparse
import csv
from pathlib import Path

import jax
import numpy as np
from dm_control import suite
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import mjxctrl
from mjxctrl.agents import load_policy
from mjxctrl.agents.algorithms import presets
from mjxctrl.agents.storage import curves, metrics, runs

with (Path(__file__).parent / "published.csv").open() as file:
    PUBLISHED = {(x["task"], x["agent"].split()[0]): x for x in csv.DictReader(file)}
COLOURS = {name.upper(): f"C{i}" for i, name in enumerate(presets.AGENTS)}


def in_dm_control(task: str, policy, episodes: int) -> float:
    envs = [suite.load(*task.split("/"), task_kwargs={"random": i}) for i in range(episodes)]
    timesteps, total = [env.reset() for env in envs], 0.0
    while not timesteps[0].last():
        seen = jax.tree.map(lambda *xs: np.stack(xs), *(x.observation for x in timesteps))
        timesteps = [env.step(x) for env, x in zip(envs, np.asarray(policy(seen)), strict=True)]
        total += np.mean([x.reward for x in timesteps])
    return total


def on_mjx(task: str, policy, episodes: int) -> float:
    env, keys = mjxctrl.load(task), jax.random.split(jax.random.key(0), episodes)
    episode = jax.vmap(lambda key: mjxctrl.rollout(env, key, policy)[1].reward.sum())
    return float(jax.jit(episode)(keys).mean())


def row(folder: Path, episodes: int) -> str:
    config, last, policy = (
        runs.read_config(folder),
        metrics.read(folder)[-1],
        load_policy(folder),
    )
    scores = (f"{x(config.task, policy, episodes):.0f}" for x in (in_dm_control, on_mjx))
    time = "{}:{:02}".format(*divmod(round(last["seconds"]), 60))
    cells = [
        config.task,
        config.agent.upper(),
        config.seed,
        f"{config.steps / 1e6:g}M",
        time,
        *scores,
    ]
    return f"| {' | '.join(map(str, cells))} |"


def draw(folder: Path) -> Figure:
    panels = {task: x for task, x in curves.gather([folder]).items() if "/" in task}
    figure = Figure(figsize=(2.8 * len(panels), 3.2), layout="constrained")
    row_of_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (task, panel) in zip(row_of_axes, panels.items(), strict=True):
        for agent, colour in COLOURS.items():
            if agent in panel:
                band = curves.band(panel[agent], "steps")
                axes.plot(band.x, band.mean, color=colour)
                axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.2, lw=0)
            if score := PUBLISHED.get((task, agent)):
                axes.plot(int(score["env_steps"]), float(score["mean_return"]), "D", color=colour)
        axes.set(title=task, xlabel="steps", xscale="log", xlim=(5e4, 2e8), ylim=(0, 1020))
        axes.grid(alpha=0.3)
    row_of_axes[0].set_ylabel("return")
    keys = [Line2D([], [], color=colour, label=agent) for agent, colour in COLOURS.items()]
    keys.append(Line2D([], [], color="grey", marker="D", lw=0, label="published, at its budget"))
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a run, or a folder with runs inside")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    if options.plot:
        draw(options.folder).savefig(options.plot)
    print("| Task | Agent | Seed | Steps | Minutes | dm_control | mjx |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for path in sorted(options.folder.rglob(runs.METRICS)):
        config = runs.read_config(path.parent)
        if config.environment == {} and not (config.interface.pixels or config.wrappers):
            print(row(path.parent, options.episodes), flush=True)


if __name__ == "__main__":
    main()
