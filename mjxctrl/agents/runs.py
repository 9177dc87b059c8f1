"""A run's folder: its configuration and its metrics. docs/agents.md describes the format."""

import csv
import dataclasses
import io
import json
import math
from pathlib import Path
from typing import Any

import tensorboardX

from mjxctrl.agents import presets
from mjxctrl.agents.agent import Agent
from mjxctrl.agents.interface import Interface
from mjxctrl.errors import UsageError

FORMAT = 2
CONFIG, METRICS, LOCK = "config.json", "metrics.csv", ".lock"

Row = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Config:
    task: str | None  # None if the environment cannot be made again from this.
    task_options: dict[str, Any]
    backend: str
    precision: str
    agent: str
    preset: str
    seed: int
    steps: int
    settings: dict[str, Any]
    interface: Interface
    versions: dict[str, str]
    wrappers: dict[str, int] = dataclasses.field(default_factory=dict)  # For `wrappers.wrap`.

    def build_agent(self) -> Agent:
        return presets.build(self.agent, self.interface, self.settings)

    @property
    def steps_an_iteration(self) -> int:
        return self.settings["envs"] * self.settings["unroll"]


def read_config(folder: Path) -> Config:
    path = folder / CONFIG
    if not path.is_file():
        raise UsageError(f"{folder} is not a run: it has no {CONFIG}. Give what `--out` was.")
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored.pop("format"), path)
        config = Config(**stored | {"interface": Interface(**stored["interface"])})
        config.build_agent()
    except NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    return config


def write_config(folder: Path, config: Config) -> None:
    stored = {"format": FORMAT} | dataclasses.asdict(config)
    _replace(folder / CONFIG, json.dumps(stored, indent=2) + "\n")


class NewerFormatError(UsageError):
    """A later release wrote this."""


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise NewerFormatError(
            f"{path} has format {version}, and this mjxctrl reads up to {FORMAT}. Upgrade mjxctrl."
        )


def read_metrics(folder: Path) -> list[Row]:
    path = folder / METRICS
    try:
        lines = [x for x in path.read_text("utf-8-sig").lower().splitlines() if x.strip(", \t")]
        rows, columns = csv.DictReader(lines, skipinitialspace=True), ("steps", "seconds", "return")
        first, *rest = ({key: float(row[key]) for key in columns} for row in rows)
        return [first, *rest]
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise UsageError(
            f"{path} is damaged ({error!r}). `mjxctrl train --resume` writes it again."
        ) from None


def write_metrics(folder: Path, rows: tuple[Row, ...]) -> None:
    """The whole table each time, which drops any rows that came after the checkpoint resumed."""
    text = io.StringIO()
    table = csv.DictWriter(text, rows[-1], lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    _replace(folder / METRICS, text.getvalue())


class Board:
    """TensorBoard's events, going on from a checkpoint's rows."""

    def __init__(self, folder: Path, rows: tuple[Row, ...]):
        stale = int(rows[-1]["steps"]) + 1 if rows else None
        self._writer = tensorboardX.SummaryWriter(str(folder / "tensorboard"), purge_step=stale)

    def add(self, row: Row) -> None:
        for key, value in row.items():
            if key != "steps" and not math.isnan(value):
                self._writer.add_scalar(key, value, int(row["steps"]))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def _replace(path: Path, text: str) -> None:
    """A kill leaves the old file or the new one."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(text, "utf-8")
    draft.replace(path)
