"""A run's checkpoints: one folder a save, named by its steps."""

import contextlib
import dataclasses
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
import tensorstore

from mjxctrl import files, memory
from mjxctrl.agents import devices
from mjxctrl.agents.storage import arrays, names, runs
from mjxctrl.agents.training.loop import FLAGS
from mjxctrl.errors import OutOfMemoryError, StorageError, UsageError

Tree = TypeVar("Tree")

_FOLDER, _PROGRESS = "checkpoints", "progress/metadata"
_KEPT = 2
_UNFINISHED = re.compile(r"\d+\.(partial|orbax-checkpoint-tmp.*)")


@dataclasses.dataclass(frozen=True)
class Progress:
    steps: int = 0
    seconds: float = 0.0
    rows: tuple[runs.Row, ...] = ()


def latest(run: Path) -> Path | None:
    return next(iter(_newest_first(run)), None)


def require_latest(run: Path) -> Path:
    if not (checkpoint := latest(run)):
        raise UsageError(f"{run} has no checkpoint yet. Go on with `mjxctrl train --resume`.")
    return checkpoint


def save(run: Path, progress: Progress, **trees: object) -> None:
    """A checkpoint gets its name, and older ones go, only when all of it has been read back."""
    draft, is_leader = run / _FOLDER / f"{progress.steps}.partial", jax.process_index() == 0
    items = {item: _by_name(tree) for item, tree in trees.items()}
    if is_leader:
        draft.parent.mkdir(exist_ok=True)
        _remove_unfinished(run)
    devices.on_any_host(False)
    try:
        with _on_all_hosts():
            if is_leader:
                (draft / _PROGRESS).parent.mkdir(parents=True, exist_ok=True)
                record = {"format": runs.FORMAT} | dataclasses.asdict(progress)
                files.replace(draft / _PROGRESS, json.dumps(record).encode())
            for item, named in items.items():
                arrays.write(draft / item, named)
        with _on_all_hosts():
            if not _reads_back(draft, progress, items):
                raise StorageError(f"{draft} did not read back as it was written. Check the disk.")
        with _on_all_hosts():
            if is_leader:
                draft.rename(draft.with_suffix(""))
                for old in _newest_first(run)[_KEPT:]:
                    old.rename(old.with_suffix(".partial"))
    finally:
        if is_leader:
            _remove_unfinished(run)


def read_progress(checkpoint: Path) -> Progress:
    """A flag that did not exist when it was written was never raised."""
    with _reading(checkpoint):
        progress = _record(checkpoint)[1]
    rows = tuple(row | {flag: row.get(flag, 0) for flag in FLAGS} for row in progress.rows)
    return dataclasses.replace(progress, rows=rows)


def read(checkpoint: Path, item: str, like: Tree) -> Tree:
    """The tree that was saved as `item`, with the shapes, types and shardings of `like`."""
    shapes, structure = jax.tree.flatten(like)
    wanted = dict(zip(names.of_leaves(like), shapes, strict=True))
    with _reading(checkpoint), arrays.opened(checkpoint / item) as stored:
        if not stored:
            raise ValueError(f"{item} has no arrays")
        if _record(checkpoint)[0] < 3:
            stored = _renamed(stored, wanted)
        _check_fit(checkpoint, stored, wanted)
        return jax.tree.unflatten(structure, [_load(stored.get(k), x) for k, x in wanted.items()])


@contextlib.contextmanager
def _on_all_hosts() -> Iterator[None]:
    """Waits for all to end this part, and fails on all if it failed on one."""
    try:
        yield
    except OSError:
        devices.on_any_host(True)
        raise
    if any(devices.on_any_host(False)):
        raise StorageError("Another host could not write its part of the checkpoint. See its log.")


def _newest_first(run: Path) -> list[Path]:
    saved = [x for x in _entries(run) if x.name.isdecimal()]
    return sorted(saved, key=lambda x: -int(x.name))


def _remove_unfinished(run: Path) -> None:
    for path in _entries(run):
        if _UNFINISHED.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True)


def _entries(run: Path) -> list[Path]:
    """Not `glob`, which would take a folder that it may not read for an empty one."""
    return list((run / _FOLDER).iterdir()) if (run / _FOLDER).is_dir() else []


def _by_name(tree: object) -> dict[str, jax.Array]:
    """Empty arrays are left out."""
    pairs = zip(names.of_leaves(tree), jax.tree.leaves(tree), strict=True)
    return {name: x for name, x in pairs if x.size}


def _reads_back(draft: Path, progress: Progress, items: dict[str, dict[str, jax.Array]]) -> bool:
    try:
        is_recorded = _record(draft)[1].steps == progress.steps
        return is_recorded and all(arrays.holds(draft / item, x) for item, x in items.items())
    except (ValueError, FileNotFoundError):
        return False


def _record(checkpoint: Path) -> tuple[int, Progress]:
    version, stored = runs.read_versioned(checkpoint / _PROGRESS)
    return version, runs.validated(Progress, stored)


def _renamed(
    stored: dict[str, tensorstore.TensorStore], wanted: Mapping[str, object]
) -> dict[str, tensorstore.TensorStore]:
    """The arrays of formats 1 and 2, under today's names."""
    new = {names.before_3(name): name for name in wanted}
    renamed = {new.get(name, name): x for name, x in stored.items()}
    if (table := renamed.pop(names.FLAGS_BEFORE_3, None)) is not None:
        for column in range(table.shape[1]):
            renamed[names.FLAGS + names.FLAG_COLUMNS[column]] = table[:, column]
    return renamed


def _check_fit(
    checkpoint: Path,
    stored: Mapping[str, tensorstore.TensorStore],
    wanted: Mapping[str, jax.ShapeDtypeStruct],
) -> None:
    old = {name: tuple(x.shape) for name, x in stored.items()}
    new = {name: x.shape for name, x in wanted.items() if x.size}
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name) and not name.startswith(names.COUNTS):
            has, needs = (f"shape {x[name]}" if name in x else "nothing" for x in (old, new))
            raise UsageError(
                f"The checkpoint {checkpoint} is of another environment or agent: for {name} it "
                f"has {has}, and this one has {needs}. Use what the run was trained with."
            )


def _load(stored: tensorstore.TensorStore | None, like: jax.ShapeDtypeStruct) -> jax.Array:
    """Empty arrays, and counts that are newer than the checkpoint, are not stored."""
    source = np.zeros(like.shape, like.dtype) if stored is None else stored

    def part(index: tuple[slice, ...] | None) -> np.ndarray:
        return np.asarray(source[index], like.dtype)

    return jax.make_array_from_callback(like.shape, like.sharding, part, like.dtype)


@contextlib.contextmanager
def _reading(checkpoint: Path) -> Iterator[None]:
    """Calls it damaged only if its files are missing or do not parse."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        if memory.is_exhausted(error):
            raise OutOfMemoryError(
                f"There is not enough memory to read {checkpoint}. The checkpoint is not at "
                f"fault: free some memory, or use a larger machine."
            ) from error
        if isinstance(error, ValueError | FileNotFoundError | NotADirectoryError):
            raise UsageError(
                f"The checkpoint {checkpoint} is damaged ({runs.cause_of(error)}). Move that "
                f"folder away to go back to the checkpoint before it."
            ) from error
        if isinstance(error, OSError):
            raise StorageError(
                f"Cannot read {checkpoint} ({error.strerror}). Check its permissions and its disk."
            ) from error
        raise
