"""Times motion capture tracking beside dm_control's, and again with ten times the clips.

    taskset -c 0 python -m benchmarks.tracking

It uses the 36 walks that the tests use. Actions are random, so episodes are short, and all rates
include the resets. "Steps alone" leaves dm_control's out, since each compiles its model again. It
counts the processor's time, with no cache of compiled programs.
"""

import argparse
import concurrent.futures
import os
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import jax
import numpy as np
from dm_control.locomotion.walkers import CMUHumanoidPositionControlledV2020

import mjxctrl
from tests import clips
from tests.parity import their_tracking

TASK, ACTIONS = "locomotion/cmu_humanoid_tracking", 56


def processor_seconds() -> float:
    """With those of the C++ compiler."""
    return sum(os.times()[:4])


def ours(path: Path, options: argparse.Namespace) -> tuple[float, float]:
    """Seconds to compile `reset` and `step`, and steps a second."""
    jax.config.update("jax_enable_compilation_cache", False)
    env, rng = mjxctrl.load(TASK, backend=options.backend, clips=path), np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (options.steps, options.envs, ACTIONS)).astype(np.float32)
    began, step = processor_seconds(), jax.jit(jax.vmap(env.step))
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), options.envs))
    states, _ = jax.block_until_ready(step(states, actions[0]))
    compiling, rates = processor_seconds() - began, []
    for _ in range(options.turns):
        began = time.process_time()
        for action in actions:
            states, _ = jax.block_until_ready(step(states, action))
        rates.append(options.steps * options.envs / (time.process_time() - began))
    return compiling, max(rates[1:] or rates)  # In the first turn, all episodes are young.


def theirs(path: Path, steps: int) -> tuple[float, float]:
    """Steps a second, with resets and without."""
    env = their_tracking.load(
        path, CMUHumanoidPositionControlledV2020, clip_ids=[*clips.read(2020)]
    )
    rng, seconds = np.random.default_rng(0), {True: [], False: []}
    for action in rng.uniform(-1, 1, (steps, ACTIONS)):
        began = time.process_time()
        is_reset = env.step(action).first()
        seconds[is_reset].append(time.process_time() - began)
    return steps / sum(map(sum, seconds.values())), 1 / np.mean(seconds[False])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--backend", default="kernel")
    parser.add_argument("--envs", type=int, default=256)
    parser.add_argument("--steps", type=int, default=10, help="control steps a turn")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    whole, alone = theirs(clips.downloaded(2020), 10 * options.steps)
    print("| Simulator | Clips | Seconds to compile | Steps a second | Times its steps alone |")
    print("|---|--:|--:|--:|--:|")
    print(f"| dm_control | 36 | - | {whole:,.0f} | {whole / alone:.2f} |")
    print(f"| dm_control, steps alone | 36 | - | {alone:,.0f} | 1.00 |")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as os.environ["MJXCTRL_KERNEL_CACHE"]:
            walks = {f"{x}_{i}": y for x, y in clips.read(2020).items() for i in range(copies)}
            path = clips.write(Path(os.environ["MJXCTRL_KERNEL_CACHE"], "clips.h5"), walks)
            with concurrent.futures.ProcessPoolExecutor(1, get_context("spawn")) as pool:
                compiling, rate = pool.submit(ours, path, options).result()
        cells = f"{len(walks)} | {compiling:.0f} | {rate:,.0f} | {rate / alone:.2f}"
        print(f"| `{options.backend}` | {cells} |", flush=True)
