"""The `mjxctrl` command, one file a subcommand."""

import gc
import sys

import typer

from mjxctrl import memory
from mjxctrl.cli import bench, evaluate, export, info, listing, mocap, plot, rollout, train, view
from mjxctrl.errors import TrainingError, UsageError

app = typer.Typer(
    help="dm_control's tasks as pure JAX functions.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("list")(listing.command)
app.command("info")(info.command)
app.command("rollout")(rollout.command)
app.command("bench")(bench.command)
app.command("train")(train.command)
app.command("eval")(evaluate.command)
app.command("export")(export.command)
app.command("plot")(plot.command)
app.command("view")(view.command)
app.command("mocap")(mocap.command)


def main(arguments: list[str] | None = None) -> None:
    """Runs the command. Bad input, a full disk and too little memory end in one line on stderr."""
    if arguments is None:
        arguments = sys.argv[1:]
        gc.freeze()  # The process is ours, and what it has imported is never garbage.
    try:
        status = app(arguments or ["--help"], prog_name="mjxctrl", standalone_mode=False)
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        print(f"mjxctrl: {' '.join(message.split())}", file=sys.stderr)
        status = 1 if isinstance(error, TrainingError) else 2
    sys.exit(status)


def _explain(error: Exception) -> str | None:
    """None for a fault of ours, whose traceback is wanted."""
    if isinstance(error, UsageError | TrainingError | typer.TyperException):
        return error.format_message() if hasattr(error, "format_message") else str(error)
    if memory.is_exhausted(error):
        return "There is not enough memory. Ask for fewer environments, or free some."
    if isinstance(error, OSError) and error.strerror:
        return f"Cannot use {error.filename or 'a file'} ({error.strerror}). Check it and its disk."
    return None
