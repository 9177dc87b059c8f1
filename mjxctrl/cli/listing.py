"""`mjxctrl list`."""

from typing import Annotated

import typer

from mjxctrl import registry
from mjxctrl.cli import common


def command(
    tag: Annotated[str | None, typer.Argument(help="Only tasks with this tag.")] = None,
    as_json: common.AsJson = False,
) -> None:
    """List the tasks and their tags."""
    names = registry.names(tag)
    if as_json:
        common.print_json({"tasks": names})
    else:
        common.print_rows({name: ", ".join(registry.tags(name)) for name in names})
