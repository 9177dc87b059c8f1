"""Tells XLA where to fuse. Nothing here changes what is computed.

The hints to XLA's CPU backend are experimental, so they stay in this file.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import ParamSpec, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms import closures
from mjxctrl.physics.transforms.derivatives import is_differentiating
from mjxctrl.physics.transforms.platforms import on_cpu

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_CPU_FUSES_THROUGH_BARRIERS = jax.__version_info__ < (0, 12)
_LIBRARY_CALLS = ("dot_general", "scatter", "sort")  # With reductions of reals.
_barrier_call = jax.jit(jax.lax.optimization_barrier)


class Kernel(Protocol):
    """`as_one_kernel` or `in_line`."""

    def __call__(self, compute: Callable[[], Result]) -> Result: ...


def materialize(values: Result) -> Result:
    """Stops XLA on a CPU from recomputing these values inside each of their consumers.

    On an accelerator that is cheaper than the launch that a barrier would add.
    """

    def store(x: object) -> object:
        if not _is_traced(x) or not on_cpu():
            return x
        if _CPU_FUSES_THROUGH_BARRIERS:
            return set_xla_metadata(_barrier_call(x), inlineable="false")
        return jax.lax.optimization_barrier(x)

    return jax.tree.map(store, values)


def join(arrays: Sequence[Array], axis: int = 0) -> jax.Array:
    """`jnp.stack` as block copies. Fused with its operands, a CPU would copy number by number."""
    if not on_cpu():  # To concatenate along the environment axis would mix a mesh's devices.
        return jnp.stack(arrays, axis)
    shape = arrays[0].shape
    joined = materialize(jnp.concatenate(materialize(arrays), axis))
    return joined.reshape(*shape[:axis], len(arrays), *shape[axis:])


def as_one_kernel(compute: Callable[[], Result]) -> Result:
    """`compute()`, which on a CPU becomes one native function unless it calls a library."""
    if not on_cpu() or is_differentiating():
        return compute()
    program, assemble = closures.trace(compute)
    if any(map(_calls_library, _equations(program.jaxpr))):
        return assemble(core.jaxpr_as_fun(program)())
    return assemble(_call_as_kernel(program))


def one_kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`as_one_kernel`, as a decorator."""

    @functools.wraps(function)
    def fused(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return as_one_kernel(lambda: function(*args, **kwargs))

    return fused


def in_line(compute: Callable[[], Result]) -> Result:
    """`compute()`, as part of whatever is around it."""
    return compute()


def _call_as_kernel(program: core.ClosedJaxpr) -> list[jax.Array]:
    # XLA aborts the process if such a function has an argument that it turns out not to read. So
    # each is read into one more result, on which all the others seem to depend.
    given = {
        i: x for i, x in enumerate(program.consts) if isinstance(x, jax.core.Tracer) and x.size
    }

    @jax.jit
    def kernel(given: dict[int, jax.Array]) -> tuple[list[jax.Array], jax.Array]:
        inputs = [
            given.get(i, x) if x.size else jnp.zeros_like(x) for i, x in enumerate(program.consts)
        ]
        read = sum((x[(0,) * x.ndim].astype(float) for x in given.values()), jnp.zeros(()))
        return core.jaxpr_as_fun(core.ClosedJaxpr(program.jaxpr, inputs))(), read

    results, read = set_xla_metadata(kernel(given), xla_cpu_small_call="true", inlineable="false")
    return [jax.lax.optimization_barrier((x, read))[0] for x in results]


def _equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from _equations(inner)


def _calls_library(equation: core.JaxprEqn) -> bool:
    name = equation.primitive.name
    return name.startswith(_LIBRARY_CALLS) or (
        name.startswith("reduce") and equation.invars[0].aval.dtype.kind == "f"  # type: ignore[attr-defined]
    )


def _is_traced(x: object) -> bool:
    return isinstance(x, jax.Array) and x.size > 0
