"""The time to compile reset and step, and the memory that they take, for each task and backend.

    python benchmarks/footprint.py dog/fetch humanoid/run --envs 1024

Each row comes from a new process, with no cache. To look for a leak, give many `--steps`: it also
says how much the memory grew after the first tenth of them.
"""

import argparse
import concurrent.futures
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
import psutil
import tables

import mjxctrl
from mjxctrl.composer.environment import compiled_task

Result = TypeVar("Result")
COLUMNS = "Backend", "Seconds to compile", "Peak GB", "kB of state an environment"


def in_new_process(function: Callable[..., Result], *args: object) -> Result:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_gigabytes() -> float:
    """Of the device, or on a CPU of the whole process."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    resident *= 1 if sys.platform == "darwin" else 1024
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", resident) / 1e9


def measure(task: str, envs: int, steps: int, backend: str) -> list[str]:
    jax.config.update("jax_enable_compilation_cache", False)
    kernels = tempfile.TemporaryDirectory()
    os.environ["MJXCTRL_KERNEL_CACHE"] = kernels.name
    env, keys = mjxctrl.load(task, backend=backend), jax.random.split(jax.random.key(0), envs)
    actions = np.random.default_rng(0).uniform(-1, 1, (10, envs, *env.action_spec().shape))

    began = time.perf_counter()
    reset = jax.jit(jax.vmap(env.reset)).lower(keys).compile()
    step = jax.jit(jax.vmap(env.step)).lower(reset.out_info[0], actions[0]).compile()
    compile_seconds = time.perf_counter() - began

    state, _ = jax.block_until_ready(reset(keys))
    resident = []
    for i in range(steps):
        state, _ = jax.block_until_ready(step(state, actions[i % len(actions)]))
        if i in (steps // 10, steps - 1):
            resident.append(psutil.Process().memory_info().rss)
    print(f"{task}: memory grew by {resident[-1] / resident[0] - 1:.1%}.", file=sys.stderr)
    return [
        f"`{env.backend}`",
        f"{compile_seconds:.0f}",
        f"{peak_gigabytes():.1f}",
        f"{sum(x.nbytes for x in jax.tree.leaves(state)) / envs / 1e3:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--backends", nargs="+", default=["mjx", "kernel"])
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--mjx-dofs", type=int, default=30, help="the most that run on mjx")
    options = parser.parse_args()
    print(tables.heading("Task", *COLUMNS))
    for task in options.tasks:
        model = compiled_task(mjxctrl.load(task, backend="mujoco")).backend.mj_model
        is_large = model.nv > options.mjx_dofs
        for backend in (x for x in options.backends if not (x == "mjx" and is_large)):
            cells = in_new_process(measure, task, options.envs, options.steps, backend)
            print(tables.row(task, *cells), flush=True)


if __name__ == "__main__":
    main()
