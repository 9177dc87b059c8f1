"""Orbax checkpoints, one folder a save, named by its steps. Arrays are stored under their paths."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from mjxctrl.agents import runs
from mjxctrl.errors import UsageError

_FOLDER = "checkpoints"
_KEPT = 2


class Progress(NamedTuple):
    steps: int = 0
    seconds: float = 0.0
    rows: tuple[runs.Row, ...] = ()


def latest(run: Path) -> Path | None:
    """Orbax gives a folder its final name only when all of it is written."""
    saved = [x for x in (run / _FOLDER).glob("*") if x.name.isdecimal()]
    return max(saved, key=lambda x: int(x.name), default=None)


def require_latest(run: Path) -> Path:
    if not (checkpoint := latest(run)):
        raise UsageError(f"{run} has no checkpoint yet. Go on with `mjxctrl train --resume`.")
    return checkpoint


def save(run: Path, progress: Progress, **trees: Any) -> None:
    options = ocp.CheckpointManagerOptions(
        max_to_keep=_KEPT, cleanup_tmp_directories=True, enable_async_checkpointing=False
    )
    items = {name: ocp.args.StandardSave(_by_path(tree)) for name, tree in trees.items()}
    record = ocp.args.JsonSave({"format": runs.FORMAT} | progress._asdict())
    with ocp.CheckpointManager((run / _FOLDER).absolute(), options=options) as manager:
        manager.save(progress.steps, args=ocp.args.Composite(progress=record, **items))


def read_progress(checkpoint: Path) -> Progress:
    with _reading(checkpoint):
        stored = json.loads((checkpoint / "progress/metadata").read_bytes())
        runs.check_format(stored.pop("format"), checkpoint)
        return Progress(stored["steps"], stored["seconds"], tuple(stored["rows"]))


def read(checkpoint: Path, name: str, like: Any) -> Any:
    """The tree that was saved as `name`, with the shapes and shardings of `like`."""
    read_progress(checkpoint)
    with _reading(checkpoint), ocp.StandardCheckpointer() as reader:
        arrays = reader.restore((checkpoint / name).absolute(), _by_path(like))

    def fill(path: Any, x: jax.ShapeDtypeStruct) -> jax.Array:
        if x.size:
            return arrays[_name(path)]
        return jax.make_array_from_callback(
            x.shape, x.sharding, np.zeros(x.shape, x.dtype).__getitem__
        )

    return jax.tree.map_with_path(fill, like)


@contextlib.contextmanager
def _reading(checkpoint: Path) -> Iterator[None]:
    try:
        yield
    except runs.NewerFormatError:
        raise
    except Exception as error:  # Orbax passes on whatever its storage layer raises.
        cause = str(error).partition("\n")[0][:100]
        raise UsageError(
            f"The checkpoint {checkpoint} is damaged ({cause}). Move that folder away to go back "
            f"to the checkpoint before it."
        ) from error


def _by_path(tree: Any) -> dict[str, Any]:
    """Orbax cannot store empty arrays."""
    return {_name(path): x for path, x in jax.tree.leaves_with_path(tree) if x.size}


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=":")
