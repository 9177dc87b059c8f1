"""Tests the near candidates a few at a time, so the cost follows the lane that has the most."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision.geometry import Point
from mjxctrl.physics.engine.math import bitsets
from mjxctrl.physics.engine.types import Array
from mjxctrl.physics.transforms.fusion import Kernel, materialize
from mjxctrl.physics.transforms.lowering import on_cpu

Result = TypeVar("Result")

_CANDIDATES_A_PASS = 4
_IN_UNISON_ON_ACCELERATORS = 16


class Shortlist(NamedTuple):
    words: Array  # Each lane's set of near entries, as `packing` holds it.
    candidate: Callable[[Array], Array] = lambda index: index
    """The candidates that these entries, (n, L), stand for."""

    def followed_by(self, other: "Shortlist") -> "Shortlist":
        length = bitsets.BITS * len(self.words)
        return Shortlist(
            materialize(jnp.concatenate([self.words, other.words])),
            lambda i: materialize(
                jnp.where(i < length, self.candidate(i), other.candidate(i - length))
            ),
        )


class Candidates(NamedTuple):
    size: int
    collide: Callable[[Array], tuple[Array, Sequence[Point]]]
    """Gives the place in the group's pairs, and the points, of the chosen candidates, (n, L)."""
    shortlist: Callable[[Array], Shortlist] | None = None
    """The near candidates of a round. None if they are so few that all are tested."""
    rounds: Array = None  # (L,). None for one.
    width: int = _CANDIDATES_A_PASS


def in_unison(
    size: int, collide: Callable[[Array], tuple[Array, Sequence[Point]]], is_near: Array
) -> Candidates:
    """Candidates that every lane tests if they are near in any. Those chosen are then (n, 1)."""
    words = bitsets.to_words(materialize(is_near).any(-1, keepdims=True))
    width = 1 if on_cpu() else _IN_UNISON_ON_ACCELERATORS
    return Candidates(size, collide, lambda _: Shortlist(words), width=width)


def search(
    candidates: Candidates,
    add: Callable[[Array, Sequence[Point], Array, Result], Result],
    start: Result,
    wants_more: Callable[[Result], Array],
    kernel: Kernel,
) -> Result:
    """Applies `add` to the near candidates' pairs, their points, and which of them are real."""

    def test(chosen: Array, real: Array, so_far: Result) -> Result:
        pairs, points = kernel(lambda: candidates.collide(chosen))
        return kernel(lambda: add(pairs, points, real, so_far))

    if (shortlist := candidates.shortlist) is None:
        everyone = np.arange(candidates.size)[:, None]
        return test(everyone, np.ones(everyone.shape, bool), start)
    width = min(candidates.width, candidates.size)

    def repeat(
        body: Callable[[Array, Result], Result], end: Array, stride: int, start: Result
    ) -> Result:
        return jax.lax.while_loop(
            lambda carry: ((carry[0] < end) & wants_more(carry[1])).any(),
            lambda carry: (carry[0] + stride, body(*carry)),
            (jnp.int32(0), start),
        )[1]

    def add_round(number: Array, so_far: Result) -> Result:
        words, candidate = shortlist(number)
        near_count = bitsets.count(words)

        def add_next(tested: Array, so_far: Result) -> Result:
            rank = tested + jnp.arange(width, dtype=jnp.int32)[:, None]
            chosen = candidate(bitsets.nth_set(words, rank))
            return test(chosen, rank < near_count, so_far)

        return repeat(add_next, near_count, width, so_far)

    if candidates.rounds is None:
        return add_round(0, start)
    return repeat(add_round, candidates.rounds, 1, start)
