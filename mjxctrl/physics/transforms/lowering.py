"""Puts off tracing a function until JAX lowers it, when the batch and the platform are known.

`jax.vmap` first traces everything for one environment, and `jax.eval_shape` needs no program at
all. Tracing the physics for those would take longer than tracing it for the batch.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

_lowering_for: contextvars.ContextVar[str] = contextvars.ContextVar("platform")
_forced: contextvars.ContextVar[str] = contextvars.ContextVar("forced platform")


def on_cpu() -> bool:
    """Whether the program being built is for a CPU. Every branch by platform asks this."""
    return (_forced.get(None) or _lowering_for.get(None) or jax.default_backend()) == "cpu"


@contextlib.contextmanager
def as_on_accelerator() -> Iterator[None]:
    """What is first traced inside takes an accelerator's branches, so that a CPU can test them."""
    before = _forced.set("accelerator")
    try:
        yield
    finally:
        _forced.reset(before)


def deferred(function: Callable[..., Any], shapes: Any, *args: Any) -> Any:
    """`function(*args)`, whose results have these `shapes`. It must close over no tracer."""
    leaves, given = jax.tree.flatten(args)
    shapes, returned = jax.tree.flatten(shapes)
    is_x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def on_leaves(*leaves: jax.Array) -> list[jax.Array]:
        with jax.enable_x64(is_x64):
            return jax.tree.leaves(function(*jax.tree.unflatten(given, leaves)))

    results = _call.bind(*leaves, function=on_leaves, shapes=tuple(shapes))
    return jax.tree.unflatten(returned, results)


def _lower(platform: str, context: Any, *args: Any, function: Any, shapes: Any) -> Any:
    before = _lowering_for.set(platform)
    try:
        # A new function each time, or JAX would reuse its trace for another platform.
        return mlir.lower_fun(lambda *args: function(*args))(context, *args)
    finally:
        _lowering_for.reset(before)


def _differentiate(primals: Any, tangents: Any, function: Any, shapes: Any) -> Any:
    return jax.jvp(function, primals, type(primals)(map(ad.instantiate_zeros, tangents)))


_call = Primitive("deferred")
_call.multiple_results = True
_call.def_impl(lambda *args, function, shapes: function(*args))
_call.def_abstract_eval(
    lambda *args, function, shapes: [jax.core.ShapedArray(x.shape, x.dtype) for x in shapes]
)
ad.primitive_jvps[_call] = _differentiate
mlir.register_lowering(_call, functools.partial(_lower, "cpu"), "cpu")
mlir.register_lowering(_call, functools.partial(_lower, "accelerator"))
