"""A ring of each environment's latest steps, sampled by priority.

An observation is stored once, and returns are summed when a window is sampled. A step has priority
0, and so is never drawn, if it is LAST or if the rest of its window has not arrived.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.agents.experience import Steps

_BLOCK = 64  # Sampling picks a block and then a step in it, which is cheap and keeps float32 exact.


class Sample(NamedTuple):
    windows: Steps  # (span + 1, *shape, ...)
    places: jax.Array
    priorities: jax.Array


class Replay(NamedTuple):
    """(rows, environments, ...). Time t is kept in row t modulo rows."""

    steps: Steps
    priorities: jax.Array

    @classmethod
    def empty(cls, example: Steps, least_rows: int) -> "Replay":
        rows = _BLOCK * math.ceil(least_rows / _BLOCK)
        steps = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape[1:]), x.dtype), example)
        return cls(steps, jnp.zeros_like(steps.reward))

    def add(self, new: Steps, time: jax.Array, span: int) -> "Replay":
        """Stores steps that begin at `time`. Windows that they complete get the top priority."""
        times, rows = time + jnp.arange(len(new.reward)), len(self.priorities)
        steps = jax.tree.map(lambda old, x: old.at[times % rows].set(x), self.steps, new)
        complete, top = (times - span) % rows, self.priorities.max()
        usable = (times >= span)[:, None] & ~steps.last[complete]
        priorities = self.priorities.at[times % rows].set(0)
        return Replay(steps, priorities.at[complete].set(usable * jnp.where(top > 0, top, 1)))

    def sample(self, key: jax.Array, shape: tuple[int, ...], span: int) -> Sample:
        """Windows of `span` + 1 steps, with chances in proportion to their priorities."""
        blocks, (rows, envs) = self.priorities.reshape(-1, _BLOCK), self.priorities.shape
        coarse, fine = jax.random.uniform(key, (2, *shape))
        edges = jnp.cumsum(blocks.sum(1))
        block = jnp.minimum(jnp.searchsorted(edges, coarse * edges[-1], "right"), len(edges) - 1)
        edges = jnp.cumsum(blocks[block], -1)
        within = (edges[..., :-1] <= fine[..., None] * edges[..., -1:]).sum(-1)
        places = block * _BLOCK + within
        times = jnp.stack([places // envs + t for t in range(span + 1)]) % rows
        windows = jax.tree.map(lambda x: x[times, places % envs], self.steps)
        return Sample(windows, places, self.priorities.ravel()[places])

    def reprioritize(self, sample: Sample, priorities: jax.Array) -> "Replay":
        place = jnp.divmod(sample.places, self.priorities.shape[1])
        priorities = jnp.where(sample.priorities > 0, priorities, 0)
        return self._replace(priorities=self.priorities.at[place].set(0).at[place].max(priorities))
