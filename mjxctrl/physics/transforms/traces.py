"""Keeps the traced physics on disk, beside the programs that JAX has compiled.

Only the physics is kept, which runs none of a user's code. A task is traced every time.
"""

import contextlib
import contextvars
import functools
import hashlib
import importlib.metadata
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import jax
import platformdirs
import psutil
from mujoco import mjx

from mjxctrl import files
from mjxctrl.errors import StorageError
from mjxctrl.physics.transforms.meshes import as_constant
from mjxctrl.physics.transforms.platforms import platform

Result = TypeVar("Result")

_LIBRARIES = "jax", "jaxlib", "mujoco", "mujoco-mjx", "numpy", "scipy", "chex"
_SOURCES = Path(files.__file__).parent, Path(mjx.__file__).parent / "_src"
_is_on = False


def use_cache() -> None:
    """Keeps traced and compiled programs on disk, so that a later process starts in seconds.

    They go in the folder that `JAX_COMPILATION_CACHE_DIR` names, or else in your cache folder.
    """
    global _is_on
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("mjxctrl") / "jax"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    _is_on = True


def kept(key: str | None, trace: Callable[[], bytes]) -> bytes:
    """`trace()`, which may depend on the `key`, the code and JAX's settings. None is never kept."""
    if key is None or not (folder := _folder()):
        return trace()
    settings = sorted(jax.config.values.items())
    path = folder / _digest(repr((key, _code(), settings, platform())).encode()).hex()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == _digest(stored[32:]):
            return stored[32:]
    traced = trace()
    with contextlib.suppress(StorageError), files.writing(path):
        folder.mkdir(parents=True, exist_ok=True)
        files.replace(path, _digest(traced) + traced)
    return traced


def exported(function: Callable[..., Result], key: str | None) -> Callable[..., Result]:
    """`function`, whose StableHLO is `kept` for the platform being lowered for."""

    @functools.cache
    def load(given: jax.tree_util.PyTreeDef, types: tuple[object, ...], *_: object) -> object:
        def trace() -> bytes:
            flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(given, leaves)))
            return bytes(jax.export.export(flat, platforms=[platform()])(*types).serialize())

        keep = functools.partial(kept, repr((key, given, types)), trace)
        stored = as_constant(functools.partial(contextvars.copy_context().run, keep))
        return jax.export.deserialize(bytearray(stored))

    def call(*args: object) -> Result:
        if key is None or not _folder() or platform() not in ("cpu", "cuda", "tpu"):
            return function(*args)
        leaves, given = jax.tree.flatten(args)
        types = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves)
        return load(given, types, platform(), jax.config.values["jax_enable_x64"]).call(*leaves)  # type: ignore[attr-defined]

    return call


def _folder() -> Path | None:
    values = jax.config.values
    folder = values["jax_compilation_cache_dir"] if values["jax_enable_compilation_cache"] else None
    is_usable = _is_on and folder and "://" not in folder and _code()
    return Path(str(folder), "mjxctrl-traces") if is_usable else None


@functools.cache
def _code() -> str | None:
    """None if a file is newer than this process, which may then be running an older one."""
    paths = sorted(x for top in _SOURCES for kind in ("py", "h") for x in top.rglob(f"*.{kind}"))
    digests = [_digest(x.read_bytes()) for x in paths]
    if max(x.stat().st_ctime for x in paths) >= psutil.Process().create_time():
        return None
    versions = sys.version, *map(importlib.metadata.version, _LIBRARIES)
    return repr((_digest(b"".join(digests)), versions))


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
