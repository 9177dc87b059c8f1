"""`mjxctrl info robot.xml`: which backends take a model, and why not."""

import warnings
from pathlib import Path
from typing import NamedTuple

import mujoco

from mjxctrl.cli import common
from mjxctrl.errors import UsageError
from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.model.pairs import default_slots
from mjxctrl.physics.transforms.codegen import call

SUFFIXES = (".xml", ".urdf")
_BACKENDS = ("mjx", "kernel", "mujoco", "warp")


class _Verdict(NamedTuple):
    refusal: str | None
    warnings: list[str]


def show(path: Path, as_json: bool) -> None:
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Name a model in MJCF or URDF.")
    try:
        model = mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        raise UsageError(f"MuJoCo cannot load {path}. Correct this: {error}") from None
    verdicts = {name: _try(name, model) for name in _BACKENDS}
    sizes = {"bodies": model.nbody - 1, "dofs": model.nv, "actuators": model.nu}
    if as_json:
        backends = {x: {"accepts": not y.refusal} | y._asdict() for x, y in verdicts.items()}
        slots = {"contact_slots": default_slots(model)}
        common.print_json({"model": str(path)} | sizes | slots | {"backends": backends})
        return
    rows = {str(path): ", ".join(f"{count} {what}" for what, count in sizes.items())}
    rows["contact slots"] = str(default_slots(model))
    for name, (refusal, cautions) in verdicts.items():
        rows[name] = f"no. {refusal}" if refusal else "\n".join(["yes", *cautions])
    common.print_rows(rows)


def _try(backend: str, model: mujoco.MjModel) -> _Verdict:
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        try:
            make_backend(backend, model)
            if backend == "kernel":
                call.compiler()
        except UsageError as refusal:
            return _Verdict(str(refusal), [])
    return _Verdict(None, [str(x.message) for x in caught if issubclass(x.category, UserWarning)])
