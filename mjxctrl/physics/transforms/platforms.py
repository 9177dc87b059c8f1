"""Which kind of device the program being built is for. Only this package asks."""

import contextlib
import contextvars
import os
from collections.abc import Iterator

import jax

_lowering_for = contextvars.ContextVar("platform", default="")
_forced = contextvars.ContextVar("forced platform", default="")


def platform() -> str:
    """JAX's name for it, or "kernel" for a function that will be written out as C++."""
    lowered = _lowering_for.get() or jax.default_backend().replace("gpu", "cuda")
    return lowered if lowered == "kernel" else _forced.get() or lowered


def on_cpu() -> bool:
    return platform() == "cpu"


def is_sequential() -> bool:
    """Whether one thread runs the program, so that a trip round a loop costs next to nothing."""
    return platform() in ("cpu", "kernel")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def lowering_for(platform: str) -> contextlib.AbstractContextManager[None]:
    return _setting(_lowering_for, platform)


def as_on_accelerator() -> contextlib.AbstractContextManager[None]:
    """What is first traced inside takes an accelerator's branches, so that a CPU can test them."""
    return _setting(_forced, "accelerator")


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar[str], value: str) -> Iterator[None]:
    before = variable.set(value)
    try:
        yield
    finally:
        variable.reset(before)
