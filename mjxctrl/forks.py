"""Notices a process that was forked after JAX had started. JAX would hang there for ever."""

import os

from jax._src.xla_bridge import backends_are_initialized  # JAX has no public way to ask.

from mjxctrl.errors import UsageError

_has_started = _is_unusable = False


def refuse_if_forked() -> None:
    if _is_unusable:
        raise UsageError(
            "This process was forked from one in which JAX was already running, and a fork does "
            'not copy JAX\'s threads. Start it with "spawn": AsyncVectorEnv(..., context="spawn"), '
            'or multiprocessing.get_context("spawn"). Or use gymnasium.make_vec, which needs no '
            "processes."
        )


def _before() -> None:
    global _has_started
    _has_started = backends_are_initialized()


def _in_child() -> None:
    global _is_unusable
    _is_unusable = _has_started


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(before=_before, after_in_child=_in_child)
