"""`mjxctrl plot`."""

import io
from pathlib import Path
from typing import Annotated

import typer

from mjxctrl import files
from mjxctrl.cli import common


def command(
    folders: Annotated[list[Path], typer.Argument(help="Runs, or folders with runs inside.")],
    out: Annotated[Path, typer.Option(help="A .png, .svg or .pdf.")] = Path("curves.png"),
    as_json: common.AsJson = False,
) -> None:
    """Draw learning curves for each task and for their mean, against steps and wall time."""
    from mjxctrl.agents import plots
    from mjxctrl.agents.storage import curves

    common.check_output(out, "A plot", (".png", ".svg", ".pdf"))
    panels = curves.gather(folders)
    picture = io.BytesIO()
    plots.draw(panels).savefig(picture, format=out.suffix[1:])
    files.replace(out, picture.getvalue())
    finals = {
        task: {label: curves.band(group, "steps").mean[-1] for label, group in panel.items()}
        for task, panel in panels.items()
    }
    if as_json:
        common.print_json({"plot": str(out), "final_returns": finals})
    else:
        rows = {task: ", ".join(f"{k} {x:.0f}" for k, x in y.items()) for task, y in finals.items()}
        common.print_rows(rows | {"plot": out})
