"""Trains agents on tasks, one run a core, and scores each policy in dm_control itself.

    python benchmarks/scores.py benchmarking --out runs
    python benchmarks/scores.py benchmarking --out runs --agents ppo --minutes 3 --steps 200000000
    python benchmarks/scores.py cheetah/run hopper/stand --out runs --seeds 3

Words are tags or tasks of the suite. Each finished run adds a line to scores.jsonl, from which
scores.md and scores.png are made. The same command goes on after an interruption: it skips the runs
in scores.jsonl, and resumes the others. No compiled program is cached, so times include compiling.
"""

import argparse
import collections
import concurrent.futures
import csv
import json
import os
import queue
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import footprint
import jax
from learning import in_dm_control

import mjxctrl
from mjxctrl import agents, files
from mjxctrl.agents import plots
from mjxctrl.agents.algorithms import presets
from mjxctrl.agents.storage import metrics

RECORD, TABLE, PLOT = "scores.jsonl", "scores.md", "scores.png"
CURVE = "steps", "seconds", "return"
PUBLISHED = Path(__file__).with_name("published.csv")
PAGE = f"""# Scores

To compare mjxctrl's agents with published ones, read this table, which `benchmarks/scores.py`
writes. A cell has the mean return in dm_control of each seed's final policy, out of 1,000. In
brackets are the steps and the minutes on one core that a run took, compiling included. The heading
of a published agent gives its steps, and `benchmarks/published.csv` has the source of each score.

{{}}
The plots show the mean return over the tasks during training, for the agents that ran all of them.
A run that has ended counts with its last return.

![Mean return against steps and against seconds]({PLOT})
"""


class Run(NamedTuple):
    task: str
    agent: str
    seed: int


class Result(NamedTuple):
    task: str
    agent: str
    seed: int
    score: float  # In dm_control.
    episodes: int
    has_diverged: bool  # Then the score is that of the last good checkpoint.
    curve: list[list[int]]  # Rows of `CURVE`, as scored during training.


def train_and_score(run: Run, core: int, options: argparse.Namespace) -> Result:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [core])
    jax.config.update("jax_enable_compilation_cache", False)
    folder, has_diverged = options.out / run.task / run.agent / f"seed{run.seed}", False
    with tempfile.TemporaryDirectory() as os.environ["MJXCTRL_KERNEL_CACHE"]:
        env = mjxctrl.load(run.task, backend=options.backend)
        budget = {"steps": options.steps, "minutes": options.minutes}
        try:
            agents.train(
                env, folder, agent=run.agent, seed=run.seed, resume=True, progress=False, **budget
            )
        except agents.TrainingError:
            has_diverged = True
    score = in_dm_control(run.task, agents.load_policy(folder), options.episodes)
    curve = [[round(row[x]) for x in CURVE] for row in metrics.read(folder)]
    return Result(*run, round(float(score), 1), options.episodes, has_diverged, curve)


def read_record(folder: Path) -> list[Result]:
    lines = (folder / RECORD).read_text().split("\n") if (folder / RECORD).exists() else []
    return [Result(**json.loads(line)) for line in lines if line.strip()]


def write_report(folder: Path, results: list[Result]) -> None:
    results = sorted(results)
    lines = "".join(f"{json.dumps(x._asdict(), separators=(',', ':'))}\n" for x in results)
    files.replace(folder / RECORD, lines.encode())
    by_agent: dict[str, dict[str, list[Result]]] = collections.defaultdict(dict)
    for x in results:
        by_agent[x.agent.upper()].setdefault(x.task, []).append(x)
    files.replace(folder / TABLE, PAGE.format(table(by_agent)).encode())
    count = max(map(len, by_agent.values()))
    curves = {
        agent: [list(map(curve_of, seeds)) for seeds in by_task.values()]
        for agent, by_task in by_agent.items()
        if len(by_task) == count
    }
    plots.draw({f"mean of {count} tasks": curves}).savefig(folder / PLOT)


def curve_of(result: Result) -> list[dict[str, float]]:
    return [dict(zip(CURVE, row, strict=True)) for row in result.curve]


def table(by_agent: dict[str, dict[str, list[Result]]]) -> str:
    """A column for each of our agents, and then for each published one. Means are over seeds."""
    tasks = sorted({task for by_task in by_agent.values() for task in by_task})
    columns: dict[str, dict[str, tuple[float, str]]] = collections.defaultdict(dict)
    for agent, by_task in by_agent.items():
        for task, seeds in by_task.items():
            columns[agent][task] = statistics.mean(x.score for x in seeds), cell(seeds)
    with PUBLISHED.open() as file:
        for x in (x for x in csv.DictReader(file) if x["task"] in tasks):
            seen = ", pixels" if x["observation"] == "pixels" else ""
            title = f"Published {x['agent']} ({int(x['env_steps']) / 1e6:g}M{seen})"
            columns[title][x["task"]] = (score := float(x["mean_return"])), f"{score:.0f}"
    rows = [["Task", *columns], ["---", *["--:"] * len(columns)]]
    rows += [
        [task, *(x[task][1] if task in x else "-" for x in columns.values())] for task in tasks
    ]
    means = (statistics.mean(score for score, _ in x.values()) for x in columns.values())
    rows += [["Mean", *(f"{x:.0f}" for x in means)]]
    rows += [["Tasks in the mean", *(str(len(x)) for x in columns.values())]]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def cell(seeds: list[Result]) -> str:
    """Each seed's score, and the most steps and minutes that any took."""
    scores = ", ".join(f"{x.score:.0f}" + " diverged" * x.has_diverged for x in seeds)
    steps, seconds = (max(x.curve[-1][i] for x in seeds) for i in (0, 1))
    return f"{scores} ({steps / 1e6:.1f}M, {seconds / 60:.1f} min)"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--report", type=Path, help="one for the three files; by default --out")
    parser.add_argument("--agents", nargs="+", choices=presets.AGENTS, default=["dsac"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--steps", type=int, help="by default, the agent's own budget")
    parser.add_argument("--minutes", type=float, help="ends each run sooner")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--backend", default="auto")
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    tasks = [x for word in options.words for x in ([word] if "/" in word else mjxctrl.names(word))]
    if others := sorted(set(tasks) - set(mjxctrl.names("suite"))):
        parser.error(f"{others[0]} is not a task of the suite. `mjxctrl list suite` names them.")
    (report := options.report or options.out).mkdir(parents=True, exist_ok=True)
    results, free = read_record(report), queue.SimpleQueue()
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count())
    for core in cores:
        free.put(core)

    def on_a_free_core(run: Run) -> Result:
        core = free.get()
        try:
            return footprint.in_new_process(train_and_score, run, core, options)
        finally:
            free.put(core)

    runs = {Run(x, y, z) for x in tasks for y in options.agents for z in range(options.seeds)}
    runs -= {Run(*x[:3]) for x in results}
    pool = concurrent.futures.ThreadPoolExecutor(len(cores))
    try:
        pending = [pool.submit(on_a_free_core, x) for x in sorted(runs)]
        for future in concurrent.futures.as_completed(pending):
            results.append(x := future.result())
            write_report(report, results)
            print(f"{x.task}, {x.agent}, seed {x.seed}: {cell([x])}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    write_report(report, results)


if __name__ == "__main__":
    main()
