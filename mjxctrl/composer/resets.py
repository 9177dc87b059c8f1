"""Restarts the few environments of a batch that need it, and pays nothing for the rest."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from mjxctrl.physics.batching import TILE, on_cpu, per_environment

Result = TypeVar("Result")

_ACCELERATOR_GROUP = 1024  # Fewer would take no less time.


def where_needed(
    needed: jax.Array, compute: Callable[[Any], Result], argument: Any, otherwise: Result
) -> Result:
    """`compute(argument) if needed else otherwise`.

    Under vmap, `lax.cond` would compute for every environment. This gathers those that need it
    into groups and loops over the groups, of which there are usually none.
    """

    def on_batch(needed: jax.Array, argument: Any, otherwise: Result) -> Result:
        count = len(needed)
        size = min(count, TILE if on_cpu() else _ACCELERATOR_GROUP)

        def compute_group(carry: tuple[jax.Array, Result]) -> tuple[jax.Array, Result]:
            waiting, results = carry
            # A group that is not full repeats its first member.
            (group,) = jnp.nonzero(waiting, size=size, fill_value=jnp.argmax(waiting))
            computed = jax.vmap(compute)(jax.tree.map(lambda x: x[group], argument))
            results = jax.tree.map(lambda old, new: old.at[group].set(new), results, computed)
            return waiting.at[group].set(False), results

        return jax.lax.while_loop(lambda c: c[0].any(), compute_group, (needed, otherwise))[1]

    return per_environment(on_batch)(needed, argument, otherwise)
