"""The `mjxctrl` command, one file a subcommand."""

import sys

import typer

from mjxctrl.cli import evaluate, info, listing, mocap, plot, rollout, train, view
from mjxctrl.errors import TrainingError, UsageError

app = typer.Typer(
    help="dm_control's tasks as pure JAX functions.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("list")(listing.command)
app.command("info")(info.command)
app.command("rollout")(rollout.command)
app.command("train")(train.command)
app.command("eval")(evaluate.command)
app.command("plot")(plot.command)
app.command("view")(view.command)
app.command("mocap")(mocap.command)


def main(arguments: list[str] | None = None) -> None:
    """Runs the command. Bad input ends in one line on stderr and exit status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        status = app(arguments or ["--help"], prog_name="mjxctrl", standalone_mode=False)
    except (UsageError, TrainingError, typer.TyperException) as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        print(f"mjxctrl: {' '.join(message.split())}", file=sys.stderr)
        status = 1 if isinstance(error, TrainingError) else 2
    sys.exit(status)
