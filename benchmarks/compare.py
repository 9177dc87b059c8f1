"""Times the working tree beside an earlier commit, in turns, on one core.

    python benchmarks/compare.py main                   # seven tasks, 1,024 environments
    python benchmarks/compare.py main walker/walk

Each tree runs in a process of its own, with no compilation cache. Compiling is timed on the
process's own clock, and stepping by the best of the turns.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TASKS = (
    "cartpole/swingup", "reacher/hard", "finger/spin", "cheetah/run", "walker/walk", "hopper/hop",
    "humanoid/run",
)  # fmt: skip
SHORTEST_TURN = 0.3  # Seconds.


def serve(tree: Path, task: str, envs: int, pipe: Connection) -> None:
    """Sends the seconds that compiling takes, and then a rate for each turn that is asked for."""
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    sys.path[:0] = [str(tree), str(tree / "benchmarks")]
    import contenders

    start = contenders.Start(task, envs, steps=10)
    began = time.process_time()
    run = contenders.jitted(start)
    seconds = time.process_time() - began
    run()
    pipe.send(seconds)
    while pipe.recv():
        began, steps = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < SHORTEST_TURN:
            steps += run()
        pipe.send(steps / seconds)


def compare(trees: list[Path], task: str, envs: int, turns: int) -> list[tuple[float, float]]:
    """For each tree, its control steps a second and its seconds to compile."""
    context, pipes, compiles = multiprocessing.get_context("spawn"), [], []
    for tree in trees:
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(tree, task, envs, theirs), daemon=True).start()
        theirs.close()
        pipes.append(ours)
        compiles.append(ours.recv())
    rates = [0.0] * len(trees)
    for _ in range(turns):
        for i, pipe in enumerate(pipes):
            pipe.send(True)
            rates[i] = max(rates[i], pipe.recv())
    for pipe in pipes:
        pipe.send(False)
    return list(zip(rates, compiles, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("commit", help="or the folder of another checkout")
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as folder:
        if not (before := Path(options.commit).resolve()).is_dir():
            before = Path(folder)
            archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=before, check=True)
        print("| Task | Steps a second | Over before | Seconds to compile | Over before |")
        print("|---|--:|--:|--:|--:|")
        for task in options.tasks:
            old, (rate, seconds) = compare([before, ROOT], task, options.envs, options.turns)
            cells = f"{rate:,.0f} | {rate / old[0]:.2f} | {seconds:.1f} | {seconds / old[1]:.2f}"
            print(f"| {task} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
