"""Puts off tracing a function until JAX lowers it, when the batch and the platform are known.

`jax.vmap` first traces everything for one environment, and `jax.eval_shape` needs no program at
all. Tracing the physics for those would take longer than tracing it for the batch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import jax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from mjxctrl.physics.transforms.meshes import Flat, distributed_like, on_each_device
from mjxctrl.physics.transforms.platforms import lowering_for

Result = TypeVar("Result")


def deferred(function: Callable[..., Result], shapes: object, *args: object) -> Result:
    """`function(*args)`, whose results have these `shapes`. It must close over no tracer.

    All arrays have the environment axis first. On a mesh, it is given one device's part of them.
    """
    leaves, given = jax.tree.flatten(args)
    flat_shapes, returned = jax.tree.flatten(shapes)
    is_x64 = jax.config.values["jax_enable_x64"]

    def on_leaves(*leaves: jax.Array) -> list[jax.Array]:
        with jax.enable_x64(is_x64):
            return jax.tree.leaves(function(*jax.tree.unflatten(given, leaves)))

    results = _call.bind(*leaves, function=on_leaves, shapes=tuple(flat_shapes))
    return jax.tree.unflatten(returned, results)


def _lower(
    platform: str, context: mlir.LoweringRuleContext, *args: object, function: Flat, shapes: object
) -> object:
    # It is a new function each time, or JAX would reuse its trace for another platform.
    function, given = on_each_device(function, cast(Sequence[ShapedArray], context.avals_in))
    with lowering_for(platform):
        return mlir.lower_fun(function)(context.replace(avals_in=given), *args)


def _differentiate(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array], function: Flat, shapes: object
) -> tuple[object, ...]:
    return jax.jvp(function, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))


_call = Primitive("deferred")
_call.multiple_results = True
_call.def_impl(lambda *args, function, shapes: function(*args))
_call.def_abstract_eval(lambda *args, function, shapes: [distributed_like(args, x) for x in shapes])
ad.primitive_jvps[_call] = _differentiate
for _platform in ("cpu", "cuda", "tpu", None):
    _rule = functools.partial(_lower, _platform or "another accelerator")
    mlir.register_lowering(_call, _rule, _platform)  # type: ignore[arg-type]
