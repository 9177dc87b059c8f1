"""Puts off tracing a function until JAX lowers it, when the batch and the platform are known.

`jax.vmap` first traces everything for one environment, and `jax.eval_shape` needs no program at
all. Tracing the physics for those would take longer than tracing it for the batch.

A derivative is a second call, which is linear in its tangents. It starts again from the function's
arguments, so those are all that a backward pass has to keep.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import ad, batching, mlir, partial_eval

from mjxctrl.errors import UsageError
from mjxctrl.physics.transforms import waiting
from mjxctrl.physics.transforms.derivatives import Mode
from mjxctrl.physics.transforms.jacobians import Arrays, Jacobian
from mjxctrl.physics.transforms.meshes import distributed_like, on_each_device
from mjxctrl.physics.transforms.platforms import lowering_for

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)
Function = Callable[..., object]

EMPTY_BATCH = "The batch is empty. Give jax.vmap at least one key or state."


class Deferred(Generic[Result_co]):
    """A function of one environment. Under any vmaps, `batch(function)` is called once on all.

    Args:
      function: It must close over no tracer.
      example: Has the shapes and the kinds of number of one environment's results.
      batch: Makes `function`, or its derivative, one of arrays with a leading environment axis.
        On a mesh, that is given one device's part of them.
      on_batch: Stands for `batch(function)`.
      limit: An environment with a result that is larger than this, or NaN, has no derivative.
    """

    def __init__(
        self,
        function: Callable[..., Result_co],
        example: object,
        batch: Callable[[Function], Function] = lambda x: x,
        limit: float = math.inf,
        on_batch: Function | None = None,
    ):
        self.example, self.limit, self.on_batch = example, limit, on_batch or batch(function)
        self.product = functools.cache(lambda x: batch(functools.partial(x.product, function)))

    def __call__(self, *args: object) -> Result_co:
        (leaves, given), (examples, returned) = map(jax.tree.flatten, (args, self.example))
        shapes = tuple(jax.ShapeDtypeStruct(x.shape, jnp.result_type(x)) for x in examples)
        call = _Call(self, given, shapes, jax.config.values["jax_enable_x64"])
        results = _deferred.bind(*(jnp.asarray(x)[None] for x in leaves), call=call)
        return jax.tree.unflatten(returned, (x[0] for x in results))


class _Call(NamedTuple):
    """Of the function, or of its `jacobian`, whose vectors, (envs, directions, ...), come last."""

    owner: Deferred[object]
    given: jax.tree_util.PyTreeDef
    shapes: tuple[jax.ShapeDtypeStruct, ...]
    is_x64: bool
    jacobian: Jacobian | None = None

    def run(self, *arrays: jax.Array) -> Arrays:
        primals, vectors = self.split(arrays)
        args = jax.tree.unflatten(self.given, primals)
        with jax.enable_x64(self.is_x64):
            if self.jacobian:
                return jax.tree.leaves(self.owner.product(self.jacobian)(args, vectors))
            return jax.tree.leaves(self.owner.on_batch(*args))

    def __repr__(self) -> str:
        return self.jacobian.mode.name if self.jacobian else "PRIMAL"

    def split(self, arrays: Sequence[Result]) -> tuple[list[Result], list[Result]]:
        return list(arrays[: self.given.num_leaves]), list(arrays[self.given.num_leaves :])


def _types(*given: ShapedArray, call: _Call) -> list[ShapedArray]:
    primals, vectors = call.split(given)
    leading, shapes = given[0].shape[:1], list(call.shapes)
    if jacobian := call.jacobian:
        leading, shapes = vectors[0].shape[:2], [shapes[i] for i in jacobian.outputs]
        if jacobian.mode is Mode.REVERSE:
            inputs = (primals[i] for i in jacobian.inputs)
            shapes = [jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in inputs]
    return [distributed_like(given, (*leading, *x.shape), x.dtype) for x in shapes]


def _lower(platform: str, context: mlir.LoweringRuleContext, *args: object, call: _Call) -> object:
    # It is a new function each time, or JAX would reuse its trace for another platform.
    function, given = on_each_device(call.run, cast(Sequence[ShapedArray], context.avals_in))
    with lowering_for(platform), waiting.doing("tracing the physics"):
        return mlir.lower_fun(function)(context.replace(avals_in=given), *args)


def _batch(
    axis_data: object, arrays: Arrays, axes: Sequence[int | None], call: _Call
) -> tuple[Arrays, list[int | None]]:
    """The new axis joins that of the environments, or if only vectors have it, the directions."""
    sizes = [x.shape[axis] for x, axis in zip(arrays, axes, strict=True) if axis is not None]
    if not sizes:
        results = _deferred.bind(*arrays, call=call)
        return results, [None] * len(results)
    if not (size := sizes[0]):
        raise UsageError(EMPTY_BATCH)
    joined = int(all(axis is None for axis in call.split(axes)[0]))

    def merge(x: jax.Array, axis: int | None) -> jax.Array:
        x = jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        return jax.lax.collapse(jnp.moveaxis(x, 0, joined), joined, joined + 2)

    def part(x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:joined], size, x.shape[joined] // size, *x.shape[joined + 1 :])

    first = joined * call.given.num_leaves
    results = _deferred.bind(*arrays[:first], *map(merge, arrays[first:], axes[first:]), call=call)
    return list(map(part, results)), [joined] * len(results)


def _jvp(arrays: Arrays, tangents: Arrays, call: _Call) -> tuple[Arrays, Sequence[object]]:
    results, (of_primals, of_vectors) = _deferred.bind(*arrays, call=call), call.split(tangents)
    inputs = tuple(i for i, x in enumerate(of_primals) if _is_live(x))
    if call.jacobian and inputs:
        raise UsageError(
            "The physics has first derivatives only. Use the Gauss-Newton approximation in place "
            "of a Hessian, or put the inner derivative under jax.lax.stop_gradient."
        )
    if call.jacobian:
        vectors = map(ad.instantiate_zeros, of_vectors)
        return results, _deferred.bind(*call.split(arrays)[0], *vectors, call=call)
    outputs = tuple(i for i, x in enumerate(results) if _is_live(x))
    found = {}
    if inputs and outputs:
        keep = _within(call.owner.limit, [results[i] for i in outputs])
        linear = call._replace(jacobian=Jacobian(inputs, outputs, Mode.FORWARD))
        changes = _deferred.bind(
            *arrays, *(keep(tangents[i])[:, None] for i in inputs), call=linear
        )
        found = {i: keep(x[:, 0]) for i, x in zip(outputs, changes, strict=True)}
    zeros = (ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results)
    return results, [found.get(i, zero) for i, zero in enumerate(zeros)]


def _transpose(cotangents: Arrays, *arrays: jax.Array, call: _Call) -> list[jax.Array | None]:
    assert call.jacobian
    (primals, vectors), (inputs, outputs, mode) = call.split(arrays), call.jacobian
    live = [i for i, x in enumerate(cotangents) if _is_live(x)]
    if not live:
        return [None] * len(arrays)
    if mode is Mode.FORWARD:
        jacobian = Jacobian(inputs, tuple(outputs[i] for i in live), Mode.REVERSE)
    else:
        jacobian = Jacobian(tuple(inputs[i] for i in live), outputs, Mode.FORWARD)
    given = (cotangents[i] for i in live)
    results = _deferred.bind(*primals, *given, call=call._replace(jacobian=jacobian))
    wanted = (
        x if ad.is_undefined_primal(y) else None for x, y in zip(results, vectors, strict=True)
    )
    return [*[None] * len(primals), *wanted]


def _prune(are_used: list[bool], *given: object) -> tuple[list[bool], JaxprEqn | None]:
    """Forward mode would find the tangent of every result, where most programs read a few."""
    equation = cast(JaxprEqn, given[-1])  # JAX's versions differ in what comes before it.
    call: _Call = equation.params["call"]
    if (jacobian := call.jacobian) and jacobian.mode is Mode.FORWARD:
        jacobian = jacobian._replace(outputs=tuple(itertools.compress(jacobian.outputs, are_used)))
        outvars = list(itertools.compress(equation.outvars, are_used))
        equation = equation.replace(
            outvars=outvars, params={"call": call._replace(jacobian=jacobian)}
        )
    return [any(are_used)] * len(equation.invars), equation if any(are_used) else None


def _is_live(x: jax.Array) -> bool:
    """Whether it has real numbers, and is not known to be zero."""
    return not isinstance(x, ad.Zero) and jnp.issubdtype(x.dtype, jnp.floating) and x.size > 0


def _within(limit: float, results: Arrays) -> Callable[[jax.Array], jax.Array]:
    """What zeroes a batch in the environments whose results are not within the limit."""
    if limit == math.inf:
        return lambda x: x
    flags = ((jnp.abs(x) <= limit).all(tuple(range(1, x.ndim))) for x in results)
    is_within = functools.reduce(jnp.logical_and, flags)
    return lambda x: jnp.where(jnp.expand_dims(is_within, range(1, x.ndim)), x, 0)


_deferred = Primitive("deferred")
_deferred.multiple_results = True
_deferred.def_impl(lambda *arrays, call: call.run(*arrays))
_deferred.def_abstract_eval(_types)
batching.fancy_primitive_batchers[_deferred] = _batch
ad.primitive_jvps[_deferred] = _jvp
ad.primitive_transposes[_deferred] = _transpose
partial_eval.dce_rules[_deferred] = _prune
for _platform in ("cpu", "cuda", "tpu", None):
    _rule = functools.partial(_lower, _platform or "another accelerator")
    mlir.register_lowering(_deferred, _rule, _platform)  # type: ignore[arg-type]
