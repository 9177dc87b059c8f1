"""Says what is being done once a program with physics in it has taken long to compile."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

import jax

_PATIENCE = 10.0  # Seconds.
_XLA_COMPILE = "/jax/core/compile/backend_compile_duration"

_log = logging.getLogger("mjxctrl")


class _Wait(threading.local):
    """For one program, from its physics' tracing to the end of XLA's work."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.steps: list[str] = []  # The last is inside the others.
        self.in_xla = contextlib.ExitStack()


_wait = _Wait()


@contextlib.contextmanager
def doing(step: str) -> Iterator[None]:
    steps, began = _wait.steps, time.monotonic()
    timer = threading.Timer(_PATIENCE - _wait.seconds, lambda: _say(steps[-1:]))
    timer.daemon = True
    if not steps and _wait.seconds < _PATIENCE:
        timer.start()
    steps.append(step)
    try:
        yield
    finally:
        timer.cancel()
        steps.pop()
        _wait.seconds += 0 if steps else time.monotonic() - began


def _say(steps: list[str]) -> None:
    for step in steps:
        _log.warning(
            "mjxctrl is %s. The first time can take minutes; with mjxctrl.use_cache(), which the "
            "command line uses, the next takes seconds.",
            step,
        )


def _on_start(event: str, value: float, **_: object) -> None:
    if event == _XLA_COMPILE and _wait.seconds:
        _wait.in_xla.enter_context(doing("compiling the physics with XLA"))


def _on_end(event: str, duration_secs: float, **_: object) -> None:
    if event == _XLA_COMPILE:
        _wait.in_xla.close()
        _wait.seconds *= bool(_wait.steps)


jax.monitoring.register_scalar_listener(_on_start)
jax.monitoring.register_event_duration_secs_listener(_on_end)
