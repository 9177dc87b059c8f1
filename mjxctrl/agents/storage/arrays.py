"""Named arrays on disk: zarr arrays in one of TensorStore's OCDBT databases."""

import contextlib
import errno
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
import tensorstore

from mjxctrl.errors import StorageError

Result = TypeVar("Result")

_CHUNK_BYTES = 2**26  # So that reading back needs little memory.
_CODECS = [{"name": "zstd", "configuration": {"level": 1}}, {"name": "crc32c"}]
_DRIVERS = {"zarr.json": "zarr3", ".zarray": "zarr"}  # Formats 1 and 2 have the second.
_REFUSED_PATH = re.compile(r"\.__lock|[\\\udc80-\udcff]")
_ORBAX_DRAFT = ".orbax-checkpoint-tmp"


def write(folder: Path, arrays: Mapping[str, jax.Array]) -> None:
    """Writes this host's parts of the arrays."""
    folder.mkdir(parents=True, exist_ok=True)
    with _system_errors(), _by_accepted_path(folder) as path:
        database = _database(path)
        stored = _await({name: _create(database / f"{name}/", x) for name, x in arrays.items()})
        _await(
            {
                f"{name} {index}": stored[name][index]
                .write(part, can_reference_source_data_indefinitely=True)
                .commit
                for name, array in arrays.items()
                for index, part in _own_parts(array)
            }
        )


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[dict[str, tensorstore.TensorStore]]:
    """The arrays, which are read when asked for. Damage raises a `ValueError`."""
    with _system_errors(), _merged(folder) as path:
        database, opening = _database(path), {}
        for key in database.list().result():
            name, _, header = key.decode().rpartition("/")
            if header in _DRIVERS:
                spec = {"driver": _DRIVERS[header], "fill_missing_data_reads": False}
                opening[name] = tensorstore.open(spec, kvstore=database / f"{name}/", read=True)
        yield _await(opening)


def holds(folder: Path, arrays: Mapping[str, jax.Array]) -> bool:
    """Whether this host's parts of the arrays read back bit for bit."""
    with opened(folder) as stored:
        return stored.keys() == arrays.keys() and all(
            _equal(stored[name][index], part)
            for name, array in arrays.items()
            for index, part in _own_parts(array)
        )


def _own_parts(array: jax.Array) -> list[tuple[tuple[slice, ...], np.ndarray]]:
    return [(x.index, np.asarray(x.data)) for x in array.addressable_shards if x.replica_id == 0]


def _create(
    place: tensorstore.KvStore, array: jax.Array
) -> "tensorstore.Future[tensorstore.TensorStore]":
    """Every host asks for this, and the first one makes it."""
    shape = array.sharding.shard_shape(array.shape)
    chunk = [_rows_a_chunk(shape, array.dtype), *shape[1:]] if shape else []
    spec = {
        "driver": "zarr3",
        "metadata": {"codecs": _CODECS},
        # For reading as well as writing. TensorStore would split a large chunk into smaller ones.
        "schema": {"chunk_layout": {"chunk": {"shape": chunk}}},
        "store_data_equal_to_fill_value": True,  # So that a missing chunk is never taken for zeros.
    }
    return tensorstore.open(
        spec, kvstore=place, shape=array.shape, dtype=array.dtype, create=True, open=True
    )


def _rows_a_chunk(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return min(max(_CHUNK_BYTES // (math.prod(shape[1:]) * dtype.itemsize), 1), shape[0])


def _equal(stored: tensorstore.TensorStore, part: np.ndarray) -> bool:
    if not part.ndim:
        return np.asarray(stored).tobytes() == part.tobytes()
    stored, rows = stored.translate_to[0], _rows_a_chunk(part.shape, part.dtype)
    chunks = (slice(i, min(i + rows, len(part))) for i in range(0, len(part), rows))
    return all(np.asarray(stored[x]).tobytes() == part[x].tobytes() for x in chunks)


def _await(futures: Mapping[str, "tensorstore.Future[Result]"]) -> dict[str, Result]:
    """Raises only when all have ended, so that none goes on writing afterwards."""
    for future in futures.values():
        future.exception()
    return {name: future.result() for name, future in futures.items()}


def _database(path: Path, context: tensorstore.Context | None = None) -> tensorstore.KvStore:
    base = {"driver": "file", "path": f"{path}/"}
    return tensorstore.KvStore.open({"driver": "ocdbt", "base": base}, context=context).result()


@contextlib.contextmanager
def _merged(item: Path) -> Iterator[Path]:
    """A path to one database of what all the hosts wrote.

    Orbax wrote formats 1 and 2. Under a path with `[` or a backslash it left a database for each
    host and none of the whole. That is made in a temporary folder, so that the run stays as it is.
    """
    if (item / "manifest.ocdbt").exists():
        with _by_accepted_path(item) as path:
            yield path
        return
    with _scratch() as scratch:
        shared = tensorstore.Context()  # With this and a transaction, only references are copied.
        with tensorstore.Transaction(atomic=True) as transaction:
            whole = _database(Path(scratch), shared).with_transaction(transaction)
            for part in _hosts_databases(item):
                (link := Path(scratch, part.name)).symlink_to(part.resolve())
                _database(link, shared).experimental_copy_range_to(whole).result()
        yield Path(scratch)


def _hosts_databases(item: Path) -> list[Path]:
    """A backslash was taken for a slash, and the arrays stayed there under their draft's name."""
    checkpoints = Path(str(item.parents[1].absolute()).replace("\\", "/"))
    stray = checkpoints / f"{item.parent.name}{_ORBAX_DRAFT}" / f"{item.name}{_ORBAX_DRAFT}"
    entries = [*item.iterdir(), *(stray.iterdir() if stray.is_dir() else ())]
    return [x for x in entries if x.name.startswith("ocdbt.process_")]


@contextlib.contextmanager
def _by_accepted_path(folder: Path) -> Iterator[Path]:
    """TensorStore misreads `..`, a backslash, its own suffix for locks, and what is not UTF-8."""
    if not _REFUSED_PATH.search(str(folder := folder.resolve())):
        yield folder
        return
    with _scratch() as scratch:
        (link := Path(scratch, "run")).symlink_to(folder)
        yield link


def _scratch() -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory()
    except OSError as error:  # Which must not pass for a file that the checkpoint lacks.
        raise StorageError(
            "Cannot make a temporary folder. Set TMPDIR to one with room."
        ) from error


@contextlib.contextmanager
def _system_errors() -> Iterator[None]:
    """TensorStore raises a `ValueError` for everything. This tells the system's failures apart."""
    try:
        yield
    except ValueError as error:
        number = re.search(r"OS error (\d+)|os_error_code='(\d+)'", str(error))
        if not number:
            raise
        if (code := int(number[1] or number[2])) == errno.ENOMEM:
            raise MemoryError from error
        raise OSError(code, os.strerror(code)) from error
