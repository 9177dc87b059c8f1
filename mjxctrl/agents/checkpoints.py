"""Orbax checkpoints, one folder a save, named by its steps. Arrays are stored under their paths."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from mjxctrl.agents import runs
from mjxctrl.errors import UsageError

_FOLDER = "checkpoints"
_KEPT = 2
_FLAG_COUNTS = "actors:flags"  # (envs, flags)
_FLAGS_NEW_IN_2 = ("not_settled", "ik_failed")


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
        stored = _record(checkpoint)
        never_raised = dict.fromkeys(_FLAGS_NEW_IN_2 if stored["format"] == 1 else (), 0)
        rows = tuple(row | never_raised for row in stored["rows"])
        return Progress(stored["steps"], stored["seconds"], rows)


def read(checkpoint: Path, name: str, like: Any) -> Any:
    """The tree that was saved as `name`, with the shapes and shardings of `like`."""
    with _reading(checkpoint), ocp.StandardCheckpointer() as reader:
        restore = functools.partial(reader.restore, (checkpoint / name).absolute())
        is_format_1 = _record(checkpoint)["format"] == 1
        arrays = _from_format_1(restore, _by_path(like)) if is_format_1 else restore(_by_path(like))

    def fill(path: Any, x: jax.ShapeDtypeStruct) -> jax.Array:
        if x.size:
            return arrays[_name(path)]
        return jax.make_array_from_callback(
            x.shape, x.sharding, np.zeros(x.shape, x.dtype).__getitem__
        )

    return jax.tree.map_with_path(fill, like)


def _record(checkpoint: Path) -> dict[str, Any]:
    stored = json.loads((checkpoint / "progress/metadata").read_bytes())
    runs.check_format(stored["format"], checkpoint)
    return stored


def _from_format_1(restore: Callable[[Any], Any], like: dict[str, Any]) -> dict[str, Any]:
    """It counted fewer status flags."""
    if (counts := like.get(_FLAG_COUNTS)) is None:
        return restore(like)
    (envs, flags), added = counts.shape, len(_FLAGS_NEW_IN_2)
    arrays = restore(like | {_FLAG_COUNTS: counts.update(shape=(envs, flags - added))})
    widen = jax.jit(lambda x: jnp.pad(x, ((0, 0), (0, added))), out_shardings=counts.sharding)
    return arrays | {_FLAG_COUNTS: widen(arrays[_FLAG_COUNTS])}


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
