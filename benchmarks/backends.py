"""Every task on each backend, on one core, beside C MuJoCo's physics and with `auto`'s choice.

    python benchmarks/backends.py suite
    python benchmarks/backends.py locomotion soccer features --steps 2
    python benchmarks/backends.py walker/walk dog/run

Words are tags, tasks, or `domains` for the last task of each domain of the suite. Compiled programs
are cached, so a second run only measures.
"""

import argparse
import os
import statistics
from collections.abc import Iterable

import contenders
import footprint
import tables

import mjxctrl

BACKENDS, IN_C = ("mjx", "kernel", "mujoco"), "mujoco.batch"


def measure(task: str, options: argparse.Namespace) -> tuple[int, str, dict[str, float]]:
    """The dofs, the backend that `auto` chooses, and each contender's control steps a second."""
    mjxctrl.use_cache()
    start = contenders.Start(task, options.envs, options.steps)
    dofs = start.states.physics.data.qvel.shape[-1]
    backends = BACKENDS[dofs > options.mjx_dofs :]
    runs = {x: contenders.jitted(start, backend=x) for x in backends}
    rates = contenders.best_rates(runs | {IN_C: contenders.c_batch(start)}, options.turns)
    return dofs, mjxctrl.load(task, backend="auto", **start.arguments).backend, rates


def tasks_of(word: str) -> Iterable[str]:
    if word == "domains":
        return {x.split("/")[0]: x for x in mjxctrl.names("suite")}.values()
    return [word] if "/" in word else mjxctrl.names(word)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="+")
    parser.add_argument("--envs", type=int, default=256)
    parser.add_argument("--steps", type=int, default=10, help="control steps a call")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--mjx-dofs", type=int, default=20, help="the most that run on mjx too")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    columns = ["Dofs", *(f"`{x}`" for x in (*BACKENDS, IN_C)), "Times C", "`auto`"]
    print(tables.heading("Task", *columns))
    gains = []
    for task in (x for word in options.words for x in tasks_of(word)):
        dofs, chosen, rates = footprint.in_new_process(measure, task, options)
        gains.append(max(rates.get("mjx", 0), rates["kernel"]) / rates[IN_C])
        share = rates.get(chosen, 0) / max(rates.get(x, 0) for x in BACKENDS)
        cells = (f"{rates[x]:,.0f}" if x in rates else "-" for x in (*BACKENDS, IN_C))
        choice = f"`{chosen}`, {share:.0%}"
        print(tables.row(task, dofs, *cells, f"{gains[-1]:.2f}", choice), flush=True)
    print(tables.row("Geometric mean", *[""] * 5, f"{statistics.geometric_mean(gains):.2f}", ""))


if __name__ == "__main__":
    main()
