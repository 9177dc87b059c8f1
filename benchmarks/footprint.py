"""Compile time, peak memory and the time of a step, for each task and batch size.

    python benchmarks/footprint.py dog/fetch humanoid/run --envs 1024

Each figure comes from a new process, with no compilation cache.
"""

import argparse
import concurrent.futures
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import psutil

import mjxctrl


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_gigabytes() -> float:
    """Of the device, or on a CPU of the whole process."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    resident *= 1 if sys.platform == "darwin" else 1024
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", resident) / 1e9


def measure(task: str, envs: int, steps: int, backend: str) -> dict[str, float]:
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
    began, resident = time.perf_counter(), []
    for i in range(steps):
        state, _ = jax.block_until_ready(step(state, actions[i % len(actions)]))
        if i in (steps // 10, steps - 1):
            resident.append(psutil.Process().memory_info().rss)
    return {
        "compile_seconds": round(compile_seconds, 1),
        "step_seconds": round((time.perf_counter() - began) / steps, 5),
        "peak_gigabytes": round(peak_gigabytes(), 2),
        "growth_after_a_tenth": round(resident[-1] / resident[0], 4),
        "state_bytes": sum(x.nbytes for x in jax.tree.leaves(state)) // envs,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--envs", type=int, nargs="+", default=[1024])
    parser.add_argument("--backend", default="mjx")
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    for task in options.tasks:
        for envs in options.envs:
            figures = in_new_process(measure, task, envs, options.steps, options.backend)
            print(json.dumps({"task": task, "envs": envs} | figures), flush=True)


if __name__ == "__main__":
    main()
