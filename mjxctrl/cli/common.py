"""Options and output that the subcommands share."""

import contextlib
import io
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from mjxctrl.errors import StorageError, UsageError
from mjxctrl.physics.transforms import cores

TaskId = Annotated[
    str, typer.Argument(help="A task from `mjxctrl list`, such as walker/walk, or file.py:name.")
]
Backend = Annotated[str, typer.Option(help="mjx, kernel, mujoco for C MuJoCo, warp or auto.")]
RunBackend = Annotated[
    str | None,
    typer.Option(help="mjx, kernel, mujoco, warp or auto. By default the run's, or else mjx."),
]
OwnTask = Annotated[
    str | None,
    typer.Option("--task", help="file.py:name or module:name, for a run of your own task."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the starts and the actions.")]
Camera = Annotated[str | None, typer.Option(help="A camera's name or index; -1 is the free one.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def chosen_backend(context: typer.Context) -> str | None:
    """None unless the user gave --backend."""
    source = context.get_parameter_source("backend")
    return None if source is None or source.name == "DEFAULT" else str(context.params["backend"])


def parse_camera(camera: str | None) -> int | str | None:
    return int(camera) if camera and camera.removeprefix("-").isdecimal() else camera


def check_output(path: Path, what: str, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{what}'s name must end in {' or '.join(suffixes)}; got {str(path)!r}.")
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(f"Cannot write {str(path)!r}. Name a file in a folder that exists.")


def print_json(record: Mapping[str, Any]) -> None:
    """A number that is not finite, which JSON cannot hold, becomes null."""
    _print(json.dumps(json.loads(json.dumps(record), parse_constant=lambda _: None)) + "\n")


def print_rows(rows: Mapping[str, object]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    for label, value in rows.items():
        table.add_row(label, str(value))
    console = Console(markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        console.print(table)
    _print(captured.get())


def _print(text: str) -> None:
    """A path may hold bytes that are no text, and stdout may be a file on a full disk."""
    try:
        print(text.encode(errors="backslashreplace").decode(), end="", flush=True)
    except OSError as error:
        sys.stdout = io.StringIO()  # Or Python would try again as it exits.
        raise StorageError(
            f"Cannot print the result ({error.strerror}). Send it elsewhere."
        ) from None


def use_all_cores() -> None:
    with contextlib.suppress(UsageError):  # A program that calls `main` may have started JAX.
        cores.use_all_cores()
