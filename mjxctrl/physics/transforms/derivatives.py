"""What a stage uses to give its derivative, where JAX's own rules would be wrong or too slow.

The stages are traced anew for a derivative, so a program that takes none contains none of this.
"""

import contextlib
import contextvars
import enum
import functools
from collections.abc import Callable, Iterator
from typing import NoReturn, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import mlir

from mjxctrl.errors import UsageError
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms import closures
from mjxctrl.physics.transforms.meshes import Flat

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class Mode(enum.Enum):
    FORWARD = enum.auto()
    REVERSE = enum.auto()


_mode: contextvars.ContextVar[Mode | None] = contextvars.ContextVar("mode", default=None)


@contextlib.contextmanager
def differentiating(mode: Mode | None) -> Iterator[None]:
    before = _mode.set(mode)
    try:
        yield
    finally:
        _mode.reset(before)


def is_differentiating() -> bool:
    return _mode.get() is not None


def is_reversing() -> bool:
    """Whether every loop needs a number of trips that is known while tracing."""
    return _mode.get() is Mode.REVERSE


def frozen(compute: Callable[[], Result]) -> Result:
    """`compute()`, with a derivative of zero. JAX does not look inside, so any loop will do."""
    if not is_differentiating():
        return compute()
    with differentiating(None):
        program, assemble = closures.trace(compute)
    tracers = closures.tracers_of(program)
    closed = jax.make_jaxpr(closures.opened(program))(*tracers)
    return assemble(_frozen.bind(*jax.lax.stop_gradient(tracers), call_jaxpr=closed))


def recomputed(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a loop's body. A backward pass keeps only its arguments and its `frozen` results."""
    if not is_reversing():
        return function
    return jax.checkpoint(function, prevent_cse=False, policy=lambda x, *_, **__: x is _frozen)


def seldom_read(compute: Callable[[], Result]) -> Result:
    """`compute()`, of reals. A backward pass skips it where all of its cotangent is zero."""
    if not is_reversing():
        return compute()
    program, assemble = closures.trace(compute)
    return assemble(_seldom_read(closures.opened(program), *closures.tracers_of(program)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _seldom_read(function: Flat, *arrays: jax.Array) -> list[jax.Array]:
    return function(*arrays)


def _back_if_read(
    function: Flat, arrays: tuple[jax.Array, ...], cotangents: list[jax.Array]
) -> tuple[jax.Array | None, ...]:
    given = dict(enumerate(arrays))
    reals = {i: x for i, x in given.items() if jnp.issubdtype(x.dtype, jnp.floating)}

    def pull() -> dict[int, jax.Array]:
        return jax.vjp(lambda x: function(*(given | x).values()), reals)[1](cotangents)[0]

    is_read = jnp.array([(x != 0).any() for x in cotangents]).any()
    found = jax.lax.cond(is_read, pull, lambda: jax.tree.map(jnp.zeros_like, reals))
    return tuple(map(found.get, given))


_seldom_read.defvjp(lambda function, *arrays: (function(*arrays), arrays), _back_if_read)


def with_derivative_of(value: Array, other: Array) -> jax.Array:
    """`value`, which changes as `other` does."""
    return _with_derivative_of(value, jnp.broadcast_to(other, value.shape))


@jax.custom_jvp
def _with_derivative_of(value: Array, other: Array) -> jax.Array:
    return jnp.asarray(value)


_with_derivative_of.defjvps(None, lambda tangent, *_: tangent)


def partials(function: Callable[[Array], Array], count: int) -> Array:
    """(count, ...): the derivative of `function` at zero, by each of its `count` numbers.

    In forward mode, what an unused branch computes does not matter. Where there is no finite
    derivative, such as at the tip of a cone, it gives zero.
    """

    def along(direction: Array) -> Array:
        slope = jax.jvp(function, (jnp.zeros(count),), (direction,))[1]
        return jnp.where(jnp.isfinite(slope), slope, 0)

    with differentiating(Mode.FORWARD):
        return jax.lax.map(along, jnp.eye(count))


def by_partials(function: Callable[..., Array], *vectors: Array) -> Array:
    """`function(*vectors)`, a number for each few of (..., 3, L), differentiated by `partials`."""
    if not is_differentiating():
        return function(*vectors)

    def changed(change: Array) -> Array:
        return function(*map(jnp.add, vectors, change.reshape(-1, 3, 1)))

    value, slopes = frozen(lambda: (function(*vectors), partials(changed, 3 * len(vectors))))
    components = (x[..., i, :] for x in vectors for i in range(3))
    return with_derivative_of(value, sum(map(jnp.multiply, slopes, components), jnp.zeros(())))


def solve_linear(
    multiply: Callable[[Result], Result],
    rhs: Result,
    solve: Callable[[Result], Result],
    solve_transposed: Callable[[Result], Result] | None = None,
) -> Result:
    """`solve(rhs)`, the inverse of `multiply`, which is symmetric without `solve_transposed`."""
    if not is_differentiating():
        return solve(rhs)
    plain, transposed = (differentiating(None)(x) for x in (solve, solve_transposed or solve))
    return jax.lax.custom_linear_solve(
        multiply, rhs, lambda _, x: plain(x), lambda _, x: transposed(x), not solve_transposed
    )


def only_if(condition: Array, values: Result) -> Result:
    """The same values, whose derivative is zero unless the condition holds."""

    def gate(x: jax.Array) -> jax.Array:
        is_real = jnp.issubdtype(jnp.result_type(x), jnp.floating)
        return jnp.where(condition, x, jax.lax.stop_gradient(x)) if is_real else x

    return jax.tree.map(gate, values)


def refused(values: Result, message: str) -> Result:
    """The same values. To differentiate through them raises an error with this message."""
    return _refused(message, values)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _refused(message: str, values: Result) -> Result:
    return values


@_refused.defjvp
def _refuse(message: str, primals: object, tangents: object) -> NoReturn:
    raise UsageError(message)


def _run(*arrays: jax.Array, call_jaxpr: core.ClosedJaxpr) -> list[jax.Array]:
    return core.jaxpr_as_fun(call_jaxpr)(*arrays)


_frozen = core.Primitive("frozen")
_frozen.multiple_results = True
_frozen.def_impl(_run)
_frozen.def_abstract_eval(lambda *_, call_jaxpr: call_jaxpr.out_avals)
mlir.register_lowering(_frozen, mlir.lower_fun(_run))
