"""Times the whole `env.step`, mid-episode, beside stock MJX, `mujoco.batch` and dm_control.

    python benchmarks/speed.py                         # four tasks, 1,024 environments
    taskset -c 0 python benchmarks/speed.py walker/walk  # one task on one core

Every contender starts from the same states, which come from 100 steps of random actions, and takes
random actions. Observations and rewards are kept, except by `mujoco.batch`, which is physics alone.
The contenders take turns, and each one's best turn counts.
"""

import argparse
import importlib.util
import json
import math
import os
import time
from collections.abc import Callable

import jax
import mujoco
import numpy as np
from mujoco.batch import Batch
from rich.console import Console
from rich.table import Table

import mjxctrl

TASKS = ("cheetah/run", "walker/walk", "hopper/hop", "humanoid/run")
WARM_UP_STEPS = 100

Run = Callable[[], int]
"""Takes some steps and returns how many, over all environments."""


class Start:
    """A batch of mid-episode states, and actions to take from them."""

    def __init__(self, task: str, envs: int, steps: int):
        self.task, self.envs = task, envs
        self.env = mjxctrl.load(task, backend="mujoco")
        keys = jax.random.split(jax.random.key(0), envs)
        warm_up = jax.vmap(lambda key: mjxctrl.rollout(self.env, key, steps=WARM_UP_STEPS)[0])
        self.states = jax.jit(warm_up)(keys)
        spec = self.env.action_spec()
        low, high = np.maximum(spec.minimum, -1), np.minimum(spec.maximum, 1)
        self.actions = np.random.default_rng(0).uniform(low, high, (steps, envs, *spec.shape))

    def moment(self, i: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        return self.env.to_mujoco(jax.tree.map(lambda x: np.asarray(x)[i], self.states))


def jitted(start: Start, steps: int, **options: object) -> Run:
    env = mjxctrl.load(start.task, **options)
    first = [env.from_mujoco(*start.moment(i))[0] for i in range(start.envs)]
    states = jax.device_put(jax.tree.map(lambda *xs: np.stack(xs), *first))
    actions = jax.device_put(start.actions[:steps])
    episode = jax.jit(lambda states, actions: jax.lax.scan(jax.vmap(env.step), states, actions))

    def run() -> int:
        jax.block_until_ready(episode(states, actions))
        return len(actions) * start.envs

    return run


def c_batch(start: Start) -> Run:
    model, _ = start.moment(0)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    batch = Batch(model, start.envs, cores)
    substeps = round(start.env.control_timestep / model.opt.timestep)
    names = ("qpos", "qvel", "act", "qacc_warmstart")
    state = {name: np.asarray(getattr(start.states.physics.data, name)) for name in names}

    def run() -> int:
        for name, values in state.items():
            batch.bind(name)[...] = values
        for action in start.actions:
            batch.ctrl = action
            batch.step(nstep=substeps, stage=mujoco.mjtStage.mjSTAGE_VEL)
        return len(start.actions) * start.envs

    return run


def reference(start: Start) -> Run:
    from dm_control import suite

    env = suite.load(*start.task.split("/"), task_kwargs={"time_limit": math.inf, "random": 0})
    env.reset()
    moments = [start.moment(i)[1] for i in range(min(start.envs, 32))]

    def run() -> int:
        for i, data in enumerate(moments):
            env.physics.set_state(np.concatenate([data.qpos, data.qvel, data.act]))
            env.physics.forward()
            for action in start.actions[:, i]:
                env.step(action)
        return len(start.actions) * len(moments)

    return run


def measure(task: str, envs: int, steps: int, turns: int) -> dict[str, float]:
    """Control steps a second for each contender that can run the task."""
    start = Start(task, envs, steps)
    runs = {"mjxctrl": jitted(start, steps)}
    try:
        runs["stock MJX"] = jitted(
            start, 1 if jax.default_backend() == "cpu" else steps, tuned=False
        )
    except ValueError as refusal:
        Console(stderr=True).print(f"{task}: {refusal}", markup=False)
    runs["mujoco backend"] = jitted(start, steps, backend="mujoco")
    runs["mujoco.batch"] = c_batch(start)
    if importlib.util.find_spec("dm_control"):
        runs["dm_control"] = reference(start)
    return best_rates(runs, turns)


def best_rates(runs: dict[str, Run], turns: int) -> dict[str, float]:
    rates = dict.fromkeys(runs, 0.0)
    for turn in range(1 + turns):  # The first one compiles.
        for name, run in runs.items():
            began = time.perf_counter()
            rate = run() / (time.perf_counter() - began)
            rates[name] = max(rates[name], rate) if turn else 0.0
    return rates


def show(results: dict[str, dict[str, float]], title: str) -> None:
    columns = list(max(results.values(), key=len))
    table = Table("task", title=title)
    for column in (*columns, "times stock"):
        table.add_column(column, justify="right")
    for task, rates in results.items():
        gain = f"{rates['mjxctrl'] / rates['stock MJX']:.1f}" if "stock MJX" in rates else "-"
        table.add_row(task, *(f"{rates[x]:,.0f}" if x in rates else "-" for x in columns), gain)
    Console(width=110).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=10, help="control steps a turn")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = {x: measure(x, options.envs, options.steps, options.turns) for x in options.tasks}
    if options.json:
        print(json.dumps(results))
    else:
        device = jax.devices()[0].device_kind
        show(
            results, f"Steps a second: {options.envs} environments, {device}, jax {jax.__version__}"
        )


if __name__ == "__main__":
    main()
