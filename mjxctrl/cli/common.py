"""Options and output that the subcommands share."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import jax
import platformdirs
import typer
from rich.console import Console
from rich.table import Table

from mjxctrl.errors import UsageError
from mjxctrl.physics import cores

TaskId = Annotated[str, typer.Argument(help="A task from `mjxctrl list`, such as walker/walk.")]
Backend = Annotated[str, typer.Option(help="mjx, mujoco for C MuJoCo, or warp.")]
RunBackend = Annotated[
    str | None, typer.Option(help="mjx, mujoco or warp. By default the run's, or else mjx.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the starts and the actions.")]
Camera = Annotated[str | None, typer.Option(help="A camera's name or index; -1 is the free one.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def parse_camera(camera: str | None) -> int | str | None:
    return int(camera) if camera and camera.removeprefix("-").isdecimal() else camera


def check_output(path: Path, what: str, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{what}'s name must end in {' or '.join(suffixes)}; got {str(path)!r}.")
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(f"Cannot write {str(path)!r}. Name a file in a folder that exists.")


def print_json(record: Mapping[str, Any]) -> None:
    print(json.dumps(record, allow_nan=False))


def print_rows(rows: Mapping[str, object]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    for label, value in rows.items():
        table.add_row(label, str(value))
    Console(markup=False, highlight=False).print(table)


def use_all_cores() -> None:
    with contextlib.suppress(UsageError):  # A program that calls `main` may have started JAX.
        cores.use_all_cores()


def cache_compilations() -> None:
    """Turns on JAX's persistent cache, in the user's cache folder unless they chose another."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("mjxctrl") / "jax"
        jax.config.update("jax_compilation_cache_dir", str(folder))
