"""Refuses work that cannot fit in memory, before the system kills the process for it."""

import re

import jax
import psutil

from mjxctrl.errors import OutOfMemoryError


def check_room(needed: dict[str, int], devices: int) -> None:
    """Takes the bytes that each setting needs on each of so many of this host's devices."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    room = limit or psutil.virtual_memory().available / devices
    if (total := sum(needed.values())) > room:
        largest = max(needed, key=needed.__getitem__)
        raise OutOfMemoryError(
            f"This run needs {total / 1e9:,.1f} GB on a device that has {room / 1e9:,.1f} GB free. "
            f"Lower {largest}, which takes {needed[largest] / 1e9:,.1f} GB."
        )


def is_exhausted(error: BaseException) -> bool:
    """Whether Python, XLA or TensorStore could not allocate."""
    is_xlas = isinstance(error, jax.errors.JaxRuntimeError | ValueError)
    says_so = re.search("out of memory|^RESOURCE_EXHAUSTED", str(error), re.IGNORECASE)
    return isinstance(error, MemoryError) or (is_xlas and bool(says_so))
