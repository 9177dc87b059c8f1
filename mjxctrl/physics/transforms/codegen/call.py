"""Calls a function's generated code from JAX, on a batch."""

import contextlib
import contextvars
import ctypes
import functools
import pickle
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.physics.transforms import traces
from mjxctrl.physics.transforms.codegen import compilers
from mjxctrl.physics.transforms.codegen.source import Source, write, write_for_gpu
from mjxctrl.physics.transforms.platforms import lowering_for, platform

Result = TypeVar("Result")

_registered: set[tuple[str, str]] = set()
_registering = threading.Lock()
_capabilities: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("GPUs", default=())


@contextlib.contextmanager
def building_for(*capabilities: int) -> Iterator[None]:
    """Inside, code for a GPU is built for these compute capabilities, and none need be present."""
    before = _capabilities.set(capabilities)
    try:
        yield
    finally:
        _capabilities.reset(before)


def as_kernel(function: Callable[..., Result], key: str | None = None) -> Callable[..., Result]:
    """`jax.vmap(function)`, as one call of native code for the platform being lowered for.

    With a `key` that stands for the function, its source may be kept on disk.
    """

    @functools.cache
    def generate(
        given: jax.tree_util.PyTreeDef,
        types: tuple[jax.ShapeDtypeStruct, ...],
        is_x64: bool,
        for_gpu: bool,
    ) -> tuple[Source, object]:
        def trace() -> bytes:
            with lowering_for("kernel"):
                args = jax.tree.unflatten(given, types)
                traced = jax.jit(lambda *args: function(*args)).trace(*args)
                program = traced.lojax.jaxpr  # In basic primitives.
                source = write_for_gpu(program) if for_gpu else write(program)
            plain = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), traced.out_info)
            return pickle.dumps((source, plain))

        return pickle.loads(traces.kept(key and repr((key, given, types)), trace))

    def on_batch(*args: object) -> Result:
        leaves, given = jax.tree.flatten(args)
        types = tuple(jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in leaves)
        chosen, count = compiler(), len(leaves[0])
        is_x64, for_gpu = jax.config.values["jax_enable_x64"], platform() == "cuda"
        source, shapes = generate(given, types, is_x64, for_gpu)
        target = _register(compilers.build(source.with_handler(), chosen), platform())
        flat, returned = jax.tree.flatten(shapes)
        wanted = [jax.ShapeDtypeStruct((count, *x.shape), x.dtype) for x in flat]
        if source.needs_buffer:
            wanted.append(jax.ShapeDtypeStruct((count, source.scratch_bytes), np.uint8))
        return jax.tree.unflatten(returned, jax.ffi.ffi_call(target, wanted)(*leaves)[: len(flat)])

    return on_batch


def compiler() -> compilers.Compiler:
    """For the platform being lowered for, or else JAX's default."""
    if platform() == "cpu":
        return compilers.for_cpu()
    if platform() != "cuda":
        raise UsageError(
            f"The kernel backend runs on CPUs and NVIDIA GPUs, and this is for {platform()}. "
            'Use backend="mjx".'
        )
    if chosen := _capabilities.get():
        return compilers.for_gpu(chosen)
    present = (x.compute_capability for x in jax.local_devices(backend="cuda"))
    return compilers.for_gpu([int(x.replace(".", "")) for x in present])


def _register(library: Path, platform: str) -> str:
    """The name is the library's digest, so that JAX's own cache tells one kernel from another.

    JAX refuses a name twice, even for a copy of the library in another folder.
    """
    name = f"mjxctrl_{library.stem}"
    with _registering:
        if (name, platform) not in _registered:
            handler = jax.ffi.pycapsule(ctypes.CDLL(str(library)).Handler)
            jax.ffi.register_ffi_target(name, handler, {"cuda": "CUDA"}.get(platform, platform))
            _registered.add((name, platform))
    return name
