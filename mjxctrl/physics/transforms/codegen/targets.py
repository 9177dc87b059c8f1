"""What runs the code of one item of a batch."""

from typing import NamedTuple


class Target(NamedTuple):
    longest_unrolled: int  # A longer axis is a loop.
    vector: int = 1  # Numbers that one instruction works on.
    # Whether the 32 threads of a GPU's warp share each loop. They all compute every scalar.
    is_warp: bool = False


CPU = Target(longest_unrolled=6, vector=16)
THREAD = Target(longest_unrolled=12)  # Of a GPU, which keeps an unrolled axis in registers.
WARP = Target(longest_unrolled=4, is_warp=True)
