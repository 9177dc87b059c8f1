"""Builds a source into a library, and keeps it in the user's cache folder."""

import functools
import hashlib
import importlib.util
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import jax
import jaxlib
import platformdirs

from mjxctrl import files
from mjxctrl.errors import CompilerError
from mjxctrl.physics.transforms import waiting

_COMMON = ("-std=c++17", "-w", "-shared")
_FOR_CPU = (
    *("-O1", "-ftree-loop-vectorize", "-fexpensive-optimizations", "-march=native", "-fPIC"),
    *("-fno-math-errno", "-fno-trapping-math", "-pthread"),
)


class Compiler(NamedTuple):
    command: tuple[str, ...]
    suffix: str
    identity: str  # Its version, and the processor that it builds for.


def for_cpu() -> Compiler:
    """For this very processor."""
    program = _host_compiler()
    macros = _output(program, "-march=native", "-dM", "-E", "-x", "c++", os.devnull)
    return Compiler((program, *_COMMON, *_FOR_CPU), ".cc", macros)


def for_gpu(capabilities: Sequence[int]) -> Compiler:
    """For NVIDIA GPUs of these compute capabilities, such as 90 for an H100."""
    nvcc, host = _nvcc(), _host_compiler()
    machines = ",".join(f"sm_{x:d}" for x in sorted(set(capabilities)))
    targets = f"-arch=compute_{min(capabilities):d}", f"-code={machines}"
    options = "-ccbin", host, "-Xcompiler=-fPIC", "-Xptxas=-v", f"-L{nvcc.parents[1] / 'lib'}"
    versions = _output(str(nvcc), "--version") + _output(host, "--version")
    return Compiler((str(nvcc), *_COMMON, *options, *targets), ".cu", versions)


def cache_folder() -> Path:
    chosen = os.environ.get("MJXCTRL_KERNEL_CACHE")
    return (
        Path(chosen).absolute() if chosen else platformdirs.user_cache_path("mjxctrl") / "kernels"
    )


def build(source: str, compiler: Compiler) -> Path:
    """The library. Beside it, with the suffix ".log", is what the compiler said.

    It appears whole or not at all, and a second process that wants it waits for the first.
    """
    key = repr((source, compiler, jaxlib.__version__))  # jaxlib has the handler's headers.
    library = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
    if library.exists():
        return library
    with files.writing(library):
        library.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(library.with_suffix(".lock")):
            if not library.exists():
                with waiting.doing(f"building a kernel with {Path(compiler.command[0]).name}"):
                    _compile(source, compiler, library)
    return library


def _compile(source: str, compiler: Compiler, library: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".draft", dir=library.parent) as folder:
        name = f"kernel{compiler.suffix}"
        Path(folder, name).write_text(source, "utf-8")
        command = [*compiler.command, f"-I{jax.ffi.include_dir()}", name, "-o", "kernel.so"]
        files.replace(library.with_suffix(".log"), _run(command, folder).encode())
        files.replace(library, Path(folder, "kernel.so").read_bytes())


def _run(command: Sequence[str], folder: str | None = None) -> str:
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    if done.returncode:
        raise CompilerError(
            f'{Path(command[0]).name} could not build the kernel. Use backend="mjx", which needs '
            f"no compiler, or mend what it reports:\n{done.stdout[-2000:]}"
        )
    return done.stdout


@functools.cache
def _output(*command: str) -> str:
    return _run(command)


def _host_compiler() -> str:
    chosen = os.environ.get("CXX")
    names = [chosen] if chosen else ["g++", "clang++", "c++"]
    if found := next(filter(None, map(shutil.which, names)), None):
        return os.path.abspath(found)
    cause = f"CXX names {chosen!r}, which is no program" if chosen else "none was found"
    raise CompilerError(
        f"The kernel backend needs a C++ compiler, and {cause}. Install one, with "
        '`apt install g++` or `xcode-select --install`, or use backend="mjx".'
    )


def _nvcc() -> Path:
    """The one that came with JAX, whose driver is then known to be new enough, or the system's."""
    package = importlib.util.find_spec("nvidia")
    folders = (package and package.submodule_search_locations) or ()
    installed = [x for folder in folders for x in Path(folder).glob("*/bin/nvcc")]
    if found := installed[0] if installed else shutil.which("nvcc"):
        return Path(found).resolve()
    raise CompilerError(
        "On a GPU the kernel backend needs nvcc, and none was found. Install it with "
        '`pip install "mjxctrl[cuda]"`, or use backend="mjx".'
    )
