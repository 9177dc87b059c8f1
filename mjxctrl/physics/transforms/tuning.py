"""How much work each kind of device does best at once. No figure here changes a result.

A CPU does best with small loops that stop at the rows in use, and an accelerator with a few
operations on whole arrays. The accelerator's figures are estimates, untuned on any device.
"""

from typing import Literal, NamedTuple

from mjxctrl.physics.transforms.platforms import platform

_ALL = 2**30


class Tuning(NamedTuple):
    # The largest matrix. Unrolling is three times as fast, but slow to compile.
    unrolled_cholesky: int
    cholesky: Literal["rows", "sparse", "batched"]  # For larger ones. The last is the library's.
    outer_products: int  # From so many on, their sum is a matrix product.
    reduced_by_vectors: int  # From so many terms on, a sum is left to the compiler.
    candidates: int  # Pairs of geoms that each lane tests at once.
    uniform_candidates: int  # The same, where all lanes test the same pairs.
    whole_lists: bool  # Whether all of a list is searched at once, and not in a loop.
    shared_hulls: bool  # Whether to compare every vertex of a hull that all lanes share.
    queries_in_turn: bool  # Whether a hull is searched in one direction after another.
    image_tile: int  # Pixels a side: on a CPU, enough to vectorise and few enough to skip most.
    directions: int  # Of a Jacobian come in multiples of this, which makes them a vector's loop.
    rays: int  # Cast at once, or an image's if that is more.
    fragments: int  # Pairs of a triangle and a sample of an image that are tested at once.


_CPU = Tuning(
    unrolled_cholesky=16,
    cholesky="rows",
    outer_products=_ALL,
    reduced_by_vectors=_ALL,
    candidates=4,
    uniform_candidates=1,
    whole_lists=False,
    shared_hulls=True,
    queries_in_turn=False,
    image_tile=12,
    directions=1,
    rays=0,
    fragments=2**11,
)
_ACCELERATOR = _CPU._replace(
    unrolled_cholesky=0,
    cholesky="batched",
    outer_products=48,
    uniform_candidates=16,
    whole_lists=True,
    shared_hulls=False,
    image_tile=_ALL,
    rays=2**22,
    fragments=2**14,
)
_KERNEL = _CPU._replace(
    unrolled_cholesky=12,
    cholesky="sparse",
    reduced_by_vectors=7,
    candidates=1,
    shared_hulls=False,
    queries_in_turn=True,
    directions=16,
)


def tuning() -> Tuning:
    return {"cpu": _CPU, "kernel": _KERNEL}.get(platform(), _ACCELERATOR)
