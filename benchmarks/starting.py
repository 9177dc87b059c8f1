"""Seconds until the command line answers, with a warm cache: the best of several new processes.

python benchmarks/starting.py walker/walk
"""

import argparse
import json
import subprocess
import sys
import time


def seconds_until_stepping(*arguments: str) -> float:
    """All that the command takes, less any time that it spends stepping."""
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "mjxctrl", *arguments, "--json"])
    seconds, run = time.perf_counter() - began, json.loads(output)
    return seconds - (run["envs"] * run["steps"] / run["steps_per_second"] if "envs" in run else 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    rollouts = (f"rollout {options.task} --envs 64 --backend {x}" for x in ("mjx", "kernel"))
    print("| Command | Seconds |\n|---|--:|")
    for command in ("list", *rollouts):
        _, *warm = (seconds_until_stepping(*command.split()) for _ in range(1 + options.turns))
        print(f"| `mjxctrl {command}` | {min(warm):.1f} |", flush=True)


if __name__ == "__main__":
    main()
