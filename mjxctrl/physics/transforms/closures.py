"""Traces a function that takes no arguments, so that what it closes over becomes explicit."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
from jax.extend import core

Result = TypeVar("Result")


def trace(
    compute: Callable[[], Result],
) -> tuple[core.ClosedJaxpr, Callable[[Sequence[jax.Array]], Result]]:
    """The program of its traced results, and what puts those back among the known ones."""
    leaves: list[object] = []
    structures = []

    def traced_leaves() -> list[jax.Array]:
        leaves[:], structure = jax.tree.flatten(compute())
        structures.append(structure)
        return [x for x in leaves if isinstance(x, jax.Array)]

    def assemble(results: Sequence[jax.Array]) -> Result:
        given = iter(results)
        return jax.tree.unflatten(
            structures[0], (next(given) if isinstance(x, jax.Array) else x for x in leaves)
        )

    return jax.make_jaxpr(traced_leaves)(), assemble


def tracers_of(program: core.ClosedJaxpr) -> list[jax.Array]:
    return [x for x in program.consts if isinstance(x, jax.core.Tracer)]


def opened(program: core.ClosedJaxpr) -> Callable[..., list[jax.Array]]:
    """A function that takes the `tracers_of` the program, and then its arguments."""
    jaxpr = program.jaxpr
    known = {i: x for i, x in enumerate(program.consts) if not isinstance(x, jax.core.Tracer)}
    count = len(program.consts)

    def function(*arrays: jax.Array) -> list[jax.Array]:
        given = iter(arrays)
        consts = [known[i] if i in known else next(given) for i in range(count)]
        return core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr, consts))(*given)

    return function
