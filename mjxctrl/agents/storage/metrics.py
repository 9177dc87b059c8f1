"""A run's metrics: a table, and the same figures as TensorBoard's events."""

import contextlib
import csv
import io
import math
import time
from pathlib import Path

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from mjxctrl import files
from mjxctrl.agents.storage.runs import METRICS, Row
from mjxctrl.errors import UsageError

_PLOTTED = ("steps", "seconds", "return")


def read(folder: Path) -> list[Row]:
    """In order of steps, however the file is sorted. A return that is not finite is NaN."""
    path = folder / METRICS
    try:
        lines = [x for x in path.read_text("utf-8-sig").lower().splitlines() if x.strip(", \t")]
        table = csv.DictReader(lines, skipinitialspace=True)
        rows: list[Row] = [{key: float(row[key]) for key in _PLOTTED} for row in table]
        if not (rows and all(math.isfinite(x["steps"] + x["seconds"]) for x in rows)):
            raise ValueError("it needs rows, each with finite steps and seconds")
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        cause = f"no column {error}" if isinstance(error, KeyError) else error
        raise UsageError(
            f"{path} is damaged ({cause}). `mjxctrl train --resume` writes it again."
        ) from None
    rows = [row | {"return": math.nan} if math.isinf(row["return"]) else row for row in rows]
    return sorted(rows, key=lambda row: row["steps"])


def write(folder: Path, rows: tuple[Row, ...]) -> None:
    """The whole table each time, which drops any rows that came after the checkpoint resumed."""
    text, columns = io.StringIO(), {key: None for row in rows[::-1] for key in row}
    table = csv.DictWriter(text, columns, lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    files.replace(folder / METRICS, text.getvalue().encode())


class Board:
    """TensorBoard's events, going on from a checkpoint's rows.

    It writes them itself, since `SummaryWriter`'s thread dies on a full disk and tells no one.
    """

    def __init__(self, folder: Path, rows: tuple[Row, ...]):
        events = folder.absolute() / "tensorboard"
        events.mkdir(exist_ok=True)
        self._writer = EventsWriter(str(events / "events"), f".{time.time_ns()}")
        stale = int(rows[-1]["steps"]) + 1 if rows else 0
        self._write(stale, session_log=SessionLog(status=SessionLog.START))

    def add(self, row: Row) -> None:
        for key, value in row.items():
            if key != "steps" and not math.isnan(value):
                self._write(int(row["steps"]), summary=summary.scalar(key, value))
        self._writer.flush()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # `add` has flushed, and raised any such error.
            self._writer.close()

    def _write(self, step: int, **content: object) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
