"""Visits the near candidates a few at a time, so the cost follows the lane that has the most."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import bitsets
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

Result = TypeVar("Result")


class NearSet(NamedTuple):
    words: Array  # Each lane's near entries, as a bit set.
    candidate: Callable[[Array], Array] = lambda index: index
    """The candidates that these entries, (n, L), stand for."""

    def followed_by(self, other: "NearSet") -> "NearSet":
        length = bitsets.BITS * len(self.words)
        return NearSet(
            materialize(jnp.concatenate([self.words, other.words])),
            lambda i: materialize(
                jnp.where(i < length, self.candidate(i), other.candidate(i - length))
            ),
        )


class Candidates(NamedTuple):
    size: int
    width: int  # How many are visited at once.
    near: Callable[[Array | int], NearSet] | None = None
    """The near ones of a round. None if they are so few that all are visited."""
    rounds: Array | None = None  # (L,). None for one.


def visit(
    candidates: Candidates,
    add: Callable[[Array, Array, Result], Result],
    start: Result,
    wants_more: Callable[[Result], Array],
) -> Result:
    """Applies `add` to some candidates, (n, L), and to which of those are not padding."""
    if (near := candidates.near) is None:
        everyone = np.arange(candidates.size)[:, None]
        return add(everyone, np.ones(everyone.shape, bool), start)
    width = min(candidates.width, candidates.size)

    def repeat(
        body: Callable[[Array, Result], Result], end: Array, stride: int, start: Result
    ) -> Result:
        return jax.lax.while_loop(
            lambda carry: ((carry[0] < end) & wants_more(carry[1])).any(),
            lambda carry: (carry[0] + stride, body(*carry)),
            (jnp.int32(0), start),
        )[1]

    def add_round(number: Array | int, so_far: Result) -> Result:
        words, candidate = near(number)
        count = bitsets.count(words)

        def add_next(visited: Array, so_far: Result) -> Result:
            rank = visited + jnp.arange(width, dtype=jnp.int32)[:, None]
            return add(candidate(bitsets.nth_set(words, rank)), rank < count, so_far)

        return repeat(add_next, count, width, so_far)

    if candidates.rounds is None:
        return add_round(0, start)
    return repeat(add_round, candidates.rounds, 1, start)
