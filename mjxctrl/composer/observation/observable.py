"""`Observable`: something that the agent may see, and when and how well it sees it."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import jax
from jax.typing import ArrayLike

from mjxctrl.physics.physics import Physics
from mjxctrl.variations import Variation


@dataclasses.dataclass(slots=True)
class Observable:
    """Times are in physics substeps. An `Env` reads the settings when it is made.

    Attributes:
      function: Takes a sample from the physics.
      enabled: If not, it is never computed.
      update_interval: From one sample to the next. A variation draws each interval.
      buffer_size: How many of the samples that arrived last are seen, oldest first, on a new
        first axis. None is the last one, with no such axis.
      delay: From a sample to its arrival. A variation draws each delay.
      max_delay: Where a drawn delay is cut off. Needed if the variation has no evident bound.
      corruptor: `corruptor(key, sample)`, such as `Additive(Normal(0, 0.1))`.
      aggregator: Reduces the buffer: "min", "max", "mean", "median", "sum", or a function of it.
      padding: What the buffer holds until samples arrive: zeros, or the episode's first sample.
    """

    function: Callable[[Physics], ArrayLike]
    _: dataclasses.KW_ONLY
    enabled: bool = True
    update_interval: int | Variation = 1
    buffer_size: int | None = None
    delay: int | Variation = 0
    max_delay: int | None = None
    corruptor: Callable[[jax.Array, jax.Array], jax.Array] | None = None
    aggregator: str | Callable[[jax.Array], jax.Array] | None = None
    padding: Literal["zero", "initial"] = "zero"
