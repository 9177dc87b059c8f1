"""`mjxctrl export`."""

from pathlib import Path
from typing import Annotated

import typer

from mjxctrl import files
from mjxctrl.cli import common
from mjxctrl.cli.trained import open_run


def command(
    folder: Annotated[Path, typer.Argument(help="A run: the --out of `mjxctrl train`.")],
    out: Annotated[
        Path | None, typer.Option(help="An .onnx file. By default, policy.onnx in the run.")
    ] = None,
    as_json: common.AsJson = False,
    own_task: common.OwnTask = None,
) -> None:
    """Write a run's deterministic policy as ONNX, with its normaliser, to run without JAX."""
    from mjxctrl.agents import export
    from mjxctrl.agents.storage import runs

    interface, out = runs.read_config(folder).interface, out or folder / "policy.onnx"
    common.check_output(out, "A model", (".onnx",))
    task, env, _ = open_run(folder, "mujoco", own_task)
    metadata = {"task": task, "control_timestep": env.control_timestep} | export.describe(interface)
    files.replace(out, export.to_onnx(folder, metadata))
    if as_json:
        common.print_json({"model": str(out)} | metadata)
    else:
        order = ", ".join(f"{name} {shape}" for name, shape in interface.observation.items())
        rows = {"model": out, "inputs": metadata["inputs"], "observations": order or "none"}
        common.print_rows(rows | {"control timestep": f"{env.control_timestep:g} s"})
