"""Training's progress on stderr: a line for each score, and on a terminal a bar."""

import datetime
from typing import Self

from rich import progress
from rich.console import Console

from mjxctrl.agents.storage import checkpoints, runs
from mjxctrl.timestep import Status


class Display:
    def __init__(self, config: runs.Config, done: checkpoints.Progress, shown: bool):
        self._console = Console(
            stderr=True, markup=False, emoji=False, highlight=False, quiet=not shown
        )
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not (shown and self._console.is_terminal),
            speed_estimate_period=300,
        )
        self._task = self._bar.add_task("Compiling", total=config.steps, completed=done.steps)
        self.say(
            f"Training {config.agent.upper()} ({config.preset} preset, seed {config.seed}) on "
            f"{config.title} for {config.steps:,} steps in "
            f"{config.settings['envs']:,} environments"
            + (f", from step {done.steps:,}." if done.steps else ".")
        )
        if done.rows:
            self.report(done.rows[-1])

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def advance(self, steps: int) -> None:
        self._bar.update(self._task, completed=steps)

    def report(self, row: runs.Row) -> None:
        self._bar.update(self._task, description=f"return {row['return']:.1f}")
        counts = {flag.name: row[str(flag.name).lower()] for flag in Status}
        left = self._bar.tasks[0].time_remaining
        parts = [
            f"step {row['steps']:>11,}",
            f"return {row['return']:7.1f}",
            f"{_clock(row['seconds'])} gone" + (f", {_clock(left)} left" if left else ""),
            *(f"{flag} in {count:,} episodes" for flag, count in counts.items() if count),
        ]
        self.say("   ".join(parts))


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
