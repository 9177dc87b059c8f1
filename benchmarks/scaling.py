"""Plots one task's steps a second against the size of the batch, for each contender of speed.py.

python benchmarks/scaling.py walker/walk --plot scaling.png
"""

import json

import footprint
import speed
from matplotlib.figure import Figure


def plot(task: str, results: dict[int, dict[str, float]], path: str) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name in speed.columns_of(results.values()):
        rates = {envs: x[name] for envs, x in results.items() if name in x}
        axes.loglog(list(rates), list(rates.values()), "o-", label=name)
    axes.set_xticks(list(results), [f"{envs:,}" for envs in results])
    axes.set_xticks([], minor=True)
    axes.set(title=task, xlabel="environments", ylabel="control steps a second")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = speed.make_parser(__doc__)
    parser.add_argument("task", nargs="?", default="walker/walk")
    parser.add_argument("--envs", type=int, nargs="+", default=[4**i for i in range(8)])
    parser.add_argument("--plot", default="scaling.png")
    options = parser.parse_args()
    results = {}
    for envs in options.envs:
        results[envs] = footprint.in_new_process(speed.measure, options.task, envs, options)
        print(json.dumps({"envs": envs} | results[envs]), flush=True)
    plot(options.task, results, options.plot)


if __name__ == "__main__":
    main()
