"""Which kind of device the program being built is for. Only this package asks."""

import contextlib
import contextvars
from collections.abc import Iterator

import jax

_lowering_for: contextvars.ContextVar[str] = contextvars.ContextVar("platform")
_forced: contextvars.ContextVar[str] = contextvars.ContextVar("forced platform")


def on_cpu() -> bool:
    return (_forced.get(None) or _lowering_for.get(None) or jax.default_backend()) == "cpu"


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
