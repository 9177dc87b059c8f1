"""Learning curves from runs' metrics, with intervals over seeds."""

import collections
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mjxctrl.agents.storage import metrics, runs
from mjxctrl.errors import UsageError

_POINTS = 200
_RESAMPLES = 1000
_MOST_NAMED = 4

Curve = list[runs.Row]
Group = list[list[Curve]]
"""For each task, one curve a seed."""
Panel = dict[str, Group]
"""By the label of the agent."""


class Band(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def gather(folders: Iterable[Path]) -> dict[str, Panel]:
    """A panel for each task; and first, if there are several, one of the agents that ran all."""
    found: dict[Path, runs.Config] = {}
    for folder in folders:
        if not (paths := sorted(folder.rglob(runs.METRICS))):
            raise UsageError(f"There is no run with metrics in {folder}. Give what `--out` was.")
        found |= {path.parent.resolve(): runs.read_config(path.parent) for path in paths}
    panels: dict[str, Panel] = collections.defaultdict(dict)
    for folder, config in found.items():
        rivals = {path: x for path, x in found.items() if x.title == config.title}
        group = panels[config.title].setdefault(_label(folder, rivals), [[]])
        group[0].append(metrics.read(folder))
    panels = dict(sorted(panels.items()))
    everywhere = [x for x in next(iter(panels.values())) if all(x in y for y in panels.values())]
    if len(panels) == 1 or not everywhere:
        return panels
    mean = {label: [panel[label][0] for panel in panels.values()] for label in everywhere}
    return {f"mean of {len(panels)} tasks": mean} | panels


def band(group: Group, against: str) -> Band:
    """The mean over tasks of the mean over seeds, with a 95% interval from resampling the seeds.

    A curve that has ended keeps its final value.
    """
    ends = [row[against] for task in group for curve in task for row in (curve[0], curve[-1])]
    x, rng = np.linspace(min(ends), max(ends), _POINTS), np.random.default_rng(0)
    means, resampled = [], []
    for task in group:
        y = np.array(
            [np.interp(x, *np.array([(r[against], r["return"]) for r in c]).T) for c in task]
        )
        means.append(y.mean(0))
        resampled.append(rng.multinomial(len(y), [1 / len(y)] * len(y), _RESAMPLES) @ y / len(y))
    return Band(x, np.mean(means, 0), *np.quantile(np.mean(resampled, 0), [0.025, 0.975], axis=0))


def _label(folder: Path, rivals: dict[Path, runs.Config]) -> str:
    """Names what sets a run apart, so that only seeds of one experiment are averaged."""

    def name(x: runs.Config) -> str:
        preset = " (paper)" if x.preset == "paper" else ""
        return x.agent.upper() + preset + (" from pixels" if x.interface.pixels else "")

    def choices(path: Path) -> dict[str, object]:
        """A run that did not record its environment may be unlike any other."""
        place = os.path.relpath(path, os.path.commonpath(list(rivals)))
        return ({"run": place} if rivals[path].environment is None else {}) | rivals[path].choices

    own, named = choices(folder), set[str]()
    for other in (choices(path) for path, x in rivals.items() if name(x) == name(rivals[folder])):
        keys = {key for key in own | other if own.get(key, ...) != other.get(key, ...)}
        named |= {key for key in keys if not key.startswith("interface.")} or keys  # The causes.
    words = [
        f"{key.removeprefix('task.').removeprefix('pixels.')}={json.dumps(x)}"
        for key, x in own.items()
        if key in named
    ]
    if rest := words[_MOST_NAMED:]:
        words[_MOST_NAMED:] = [f"#{hashlib.sha256(str(rest).encode()).hexdigest()[:6]}"]
    return " ".join([name(rivals[folder]), *words])
