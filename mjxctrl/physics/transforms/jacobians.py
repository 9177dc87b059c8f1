"""Products with a function's Jacobian, as functions of their own."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.physics.transforms.derivatives import Mode, differentiating
from mjxctrl.physics.transforms.tuning import tuning

Arrays = list[jax.Array]


class Jacobian(NamedTuple):
    """Of some of a function's results by some of its arguments, as places among the leaves."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    mode: Mode

    def product(self, function: Callable[..., object], args: tuple, vectors: Arrays) -> Arrays:
        """Takes tangents forward or cotangents back. Their first axis runs over directions.

        All directions share one evaluation of the function.
        """
        leaves, structure = jax.tree.flatten(args)
        primals = [leaves[i] for i in self.inputs]

        def restricted(chosen: Arrays) -> Arrays:
            given = dict(enumerate(leaves)) | dict(zip(self.inputs, chosen, strict=True))
            with differentiating(self.mode):
                results = jax.tree.leaves(function(*jax.tree.unflatten(structure, given.values())))
            return [results[i] for i in self.outputs]

        def along(vectors: Arrays) -> Arrays:
            if self.mode is Mode.FORWARD:
                return jax.jvp(restricted, (primals,), (vectors,))[1]
            return jax.vjp(restricted, primals)[1](vectors)[0]

        if (count := len(vectors[0])) == 1:
            return [x[None] for x in along([x[0] for x in vectors])]
        padding = -count % tuning().directions
        vectors = [jnp.pad(x, [(0, padding)] + [(0, 0)] * (x.ndim - 1)) for x in vectors]
        return [x[:count] for x in jax.vmap(along)(vectors)]
