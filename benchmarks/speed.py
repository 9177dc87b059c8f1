"""Times the whole `env.step`, mid-episode, beside other simulators, on all the cores it may use.

    python benchmarks/speed.py                              # seven tasks, 1,024 environments
    taskset -c 0 python benchmarks/speed.py walker/walk     # one task on one core
    python benchmarks/speed.py all --against mujoco.batch
    python benchmarks/speed.py --peers .peers/bin/python    # which has envpool and playground

docs/performance.md gives the method.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Iterable

import contenders
import footprint
import jax
import tables

import mjxctrl

TASKS = (
    "cartpole/swingup", "reacher/hard", "finger/spin", "cheetah/run", "walker/walk", "hopper/hop",
    "humanoid/run",
)  # fmt: skip


def measure(task: str, envs: int, options: argparse.Namespace) -> dict[str, float]:
    """Control steps a second for each contender that can run the task."""
    mjxctrl.use_all_cores()
    mjxctrl.use_cache()
    start = contenders.Start(task, envs, options.steps)
    runs = {"mjxctrl": contenders.jitted(start, None, options.physics, backend=options.backend)}
    rivals = contenders.rivals(options.peers, options.backend)
    runs |= {name: run for name in options.against if (run := rivals[name](start))}
    return contenders.best_rates(runs, options.turns)


def columns_of(rows: Iterable[dict[str, float]]) -> list[str]:
    """Every contender that ran at least once."""
    return list(dict.fromkeys(name for row in rows for name in row))


def table(results: dict[str, dict[str, float]]) -> str:
    """Beside each rival's rate stands how many times as fast mjxctrl is."""

    def cell(rates: dict[str, float], rival: str) -> str:
        if rival not in rates:
            return "-"
        return f"{rates[rival]:,.0f} ({rates['mjxctrl'] / rates[rival]:,.1f})"

    def mean_gain(rival: str) -> str:
        gains = (x["mjxctrl"] / x[rival] for x in results.values() if rival in x)
        return f"({statistics.geometric_mean(gains):,.1f})"

    ours, *rivals = columns_of(results.values())
    rows = [
        tables.row(task, f"{rates[ours]:,.0f}", *(cell(rates, x) for x in rivals))
        for task, rates in results.items()
    ]
    means = tables.row("Geometric mean", "", *map(mean_gain, rivals))
    return "\n".join([tables.heading("Task", ours, *rivals), *rows, means])


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    rivals = list(contenders.rivals(sys.executable, "auto"))
    parser.add_argument("--against", nargs="*", choices=rivals, default=rivals)
    parser.add_argument("--peers", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--backend", default="auto", help="the one that runs as mjxctrl")
    parser.add_argument("--physics", action="store_true", help="times mjxctrl's physics alone")
    parser.add_argument("--steps", type=int, default=10, help="control steps a call")
    parser.add_argument("--turns", type=int, default=3)
    return parser


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = {}
    for task in mjxctrl.names("suite") if options.tasks == ["all"] else options.tasks:
        results[task] = footprint.in_new_process(measure, task, options.envs, options)
        print(json.dumps({task: results[task]}), file=sys.stderr)
    if options.json:
        print(json.dumps(results))
    else:
        device = jax.devices()[0].device_kind
        print(f"Steps a second: {options.envs} environments, {device}, jax {jax.__version__}\n")
        print(table(results))


if __name__ == "__main__":
    main()
