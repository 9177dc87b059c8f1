"""A ring of each environment's latest steps, sampled by priority.

An observation is stored once, and returns are summed when a window is sampled. A step has priority
0, and so is never drawn, if it is LAST or if the rest of its window has not arrived.

A frame is stored once too. Of pixels that stack the latest `history` steps, the ring keeps the
newest step's, and a sample says where the others are. The oldest steps, whose earlier frames have
been overwritten, have priority 0.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.agents.algorithms.experience import PixelObservation, Steps, at

_BLOCK = 64  # Sampling picks a block and then a step in it, which is cheap and keeps float32 exact.


class Sample(NamedTuple):
    windows: Steps  # (span + 1, *shape, ...). Pixels are places, for `Replay.with_pixels`.
    places: jax.Array
    priorities: jax.Array


class Replay(NamedTuple):
    """(rows, environments, ...). Time t is kept in row t modulo rows."""

    steps: Steps
    priorities: jax.Array
    # (1, environments), if the agent keeps it: each episode's rewards, the older ones discounted.
    returns: jax.Array | None = None

    @classmethod
    def empty(cls, example: Steps, least_rows: int, history: int = 1) -> "Replay":
        rows = _BLOCK * math.ceil(least_rows / _BLOCK)
        steps = jax.tree.map(
            lambda x: jnp.zeros((rows, *x.shape[1:]), x.dtype), _newest(example, history)
        )
        if history > 1:  # No stack reaches back past time 0.
            steps = steps._replace(last=jnp.ones_like(steps.last))
        return cls(steps, jnp.zeros_like(steps.reward))

    def add(self, new: Steps, time: jax.Array, span: int, history: int = 1) -> "Replay":
        """Stores steps that begin at `time`. Windows that they complete get the top priority."""
        times, rows = time + jnp.arange(len(new.reward)), len(self.priorities)
        steps = jax.tree.map(
            lambda old, x: old.at[times % rows].set(x), self.steps, _newest(new, history)
        )
        complete, top = (times - span) % rows, self.priorities.max()
        usable = (times >= span)[:, None] & ~steps.last[complete]
        priorities = self.priorities.at[times % rows].set(0)
        priorities = priorities.at[complete].set(usable * jnp.where(top > 0, top, 1))
        oldest = (times[-1] + jnp.arange(1, history)) % rows
        return self._replace(steps=steps, priorities=priorities.at[oldest].set(0))

    def sample(self, key: jax.Array, shape: tuple[int, ...], span: int, history: int = 1) -> Sample:
        """Windows of `span` + 1 steps, with chances in proportion to their priorities."""
        blocks, (rows, envs) = self.priorities.reshape(-1, _BLOCK), self.priorities.shape
        coarse, fine = jax.random.uniform(key, (2, *shape))
        edges = jnp.cumsum(blocks.sum(1))
        block = jnp.minimum(jnp.searchsorted(edges, coarse * edges[-1], "right"), len(edges) - 1)
        edges = jnp.cumsum(blocks[block], -1)
        within = (edges[..., :-1] <= fine[..., None] * edges[..., -1:]).sum(-1)
        places = block * _BLOCK + within
        times = jnp.stack([places // envs + t for t in range(span + 1)]) % rows
        where, seen = (times, places % envs), self.steps.observation
        if isinstance(seen, PixelObservation):
            seen = PixelObservation(seen.features[where], self._stack_places(*where, history))
        else:
            seen = seen[where]
        windows = Steps(seen, *at(self.steps[1:], where))
        return Sample(windows, places, self.priorities.ravel()[places])

    def with_pixels(self, sampled: PixelObservation) -> PixelObservation:
        """Fetches the frames of a sampled observation."""
        row, env = jnp.divmod(sampled.pixels, self.priorities.shape[1])
        frames = self.steps.observation.pixels[row, env]  # (..., history, a step's frames, ...)
        return sampled._replace(pixels=jax.lax.collapse(frames, row.ndim - 1, row.ndim + 1))

    def reprioritize(self, sample: Sample, priorities: jax.Array) -> "Replay":
        place = jnp.divmod(sample.places, self.priorities.shape[1])
        priorities = jnp.where(sample.priorities > 0, priorities, 0)
        return self._replace(priorities=self.priorities.at[place].set(0).at[place].max(priorities))

    def _stack_places(self, row: jax.Array, env: jax.Array, history: int) -> jax.Array:
        """(..., history), oldest first. An episode's first step stands in for those before it."""
        rows, envs = self.priorities.shape

        def earlier(row: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
            before = (row - 1) % rows
            return jnp.where(self.steps.last[before, env], row, before), row * envs + env

        return jnp.moveaxis(jax.lax.scan(earlier, row, length=history, reverse=True)[1], 0, -1)


def _newest(steps: Steps, history: int) -> Steps:
    """Without the frames that earlier steps have brought."""
    if not isinstance(seen := steps.observation, PixelObservation):
        return steps
    own = seen.pixels.shape[2] // history
    return steps._replace(observation=seen._replace(pixels=seen.pixels[:, :, -own:]))
