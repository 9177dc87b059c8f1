"""Takes an observable's samples, delays them, and hands out those that have arrived."""

import copy
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxctrl.composer.observation.observable import Observable
from mjxctrl.errors import UsageError, check_count, unknown
from mjxctrl.physics.physics import Physics
from mjxctrl.physics.transforms.batching import choose
from mjxctrl.variations import Variation
from mjxctrl.variations.base import Memory, highest, remembers

_LONGEST = 10**4  # Of intervals, buffers and delays.
_AGGREGATORS = {
    name: functools.partial(getattr(jnp, name), axis=0)
    for name in ("min", "max", "mean", "median", "sum")
}
_PADDINGS = ("zero", "initial")


class Buffer(NamedTuple):
    """The samples that have arrived last and those on their way, in the order of arrival."""

    values: jax.Array
    arrivals: jax.Array
    # For a random interval: the samples so far, and when the next is due.
    taken: jax.Array | None
    due: jax.Array | None
    memory: Memory = ()  # The corruptor's.


class Sampler:
    """One enabled observable. A `tick` counts the substeps since the episode started.

    Attributes:
      is_buffered: False if what is seen is always a sample of that very moment.
      phases: The substeps of a control step, from 1, at which a sample may come to be seen.
    """

    def __init__(self, name: str, observable: Observable, substeps: int):
        _check(name, observable)
        self._settings = settings = copy.copy(observable)
        self._interval, self._delay = settings.update_interval, settings.delay
        self._size, self._longest_delay = settings.buffer_size or 1, _longest_delay(name, settings)
        aggregator = settings.aggregator
        self._aggregate = _AGGREGATORS[aggregator] if isinstance(aggregator, str) else aggregator
        self.is_random = any(isinstance(x, Variation) for x in (self._interval, self._delay))
        self.is_noisy = settings.corruptor is not None
        self.is_buffered = bool(
            self.is_random or self._delay or self._size > 1 or substeps % self._least_interval
        )
        self.is_buffered |= remembers(settings.corruptor)
        self.phases = self._phases(substeps) if self.is_buffered else frozenset()

    def blank(self, physics: Physics) -> Buffer:
        sample, memory = jax.eval_shape(self._sample, physics, jax.random.key(0), 0)
        rows = self._size + math.ceil(self._longest_delay / self._least_interval)
        zero = jnp.int32(0) if isinstance(self._interval, Variation) else None
        values = jnp.zeros((rows, *sample.shape), sample.dtype)
        memory = jax.tree.map(jnp.zeros_like, memory)
        return Buffer(values, jnp.full(rows, -1, jnp.int32), zero, zero, memory)

    def record(self, buffer: Buffer, physics: Physics, tick: jax.Array, key: jax.Array) -> Buffer:
        """The buffer with a sample of this moment, if one is due."""
        noise_key, delay_key, interval_key = jax.random.split(key, 3)
        if isinstance(self._interval, Variation):
            number, is_due = jnp.asarray(buffer.taken), tick == buffer.due
            wait = jnp.maximum(_substeps(self._interval, interval_key, number), 1)
            after = buffer._replace(taken=number + 1, due=tick + wait)
        else:
            number, is_due, after = tick // self._interval, tick % self._interval == 0, buffer
        sample, memory = self._sample(physics, noise_key, number, buffer.memory)
        arrival = tick + jnp.clip(_substeps(self._delay, delay_key, number), 0, self._longest_delay)
        values = buffer.values
        if self._settings.padding == "initial":
            values = jnp.where(tick == 0, sample, values)
        place = jnp.sum(buffer.arrivals <= arrival) - 1
        after = after._replace(
            values=_insert(values, place, sample),
            arrivals=_insert(buffer.arrivals, place, arrival),
            memory=memory,
        )
        return choose(is_due, after, buffer)

    def read(
        self, buffer: Buffer | None, physics: Physics, tick: jax.Array, key: jax.Array
    ) -> jax.Array:
        if buffer is None:
            seen = self._sample(physics, key, tick // self._least_interval)[0][None]
        else:
            arrived = jnp.sum(buffer.arrivals <= tick)
            seen = jax.lax.dynamic_slice_in_dim(buffer.values, arrived - self._size, self._size)
        if self._aggregate:
            return self._aggregate(seen)
        return seen if self._settings.buffer_size else seen[0]

    @property
    def _least_interval(self) -> int:
        return 1 if isinstance(self._interval, Variation) else self._interval

    def _sample(
        self, physics: Physics, key: jax.Array, number: ArrayLike | None, memory: Memory = ()
    ) -> tuple[jax.Array, Memory]:
        sample, corrupt = jnp.asarray(self._settings.function(physics)), self._settings.corruptor
        if isinstance(corrupt, Variation):
            return corrupt.step(key, memory, sample, index=number)
        return jnp.asarray(corrupt(key, sample)) if corrupt else sample, ()

    def _phases(self, substeps: int) -> frozenset[int]:
        interval = self._least_interval
        if self.is_random:
            ticks = np.arange(substeps) * interval
        else:  # The pattern repeats after `interval` control steps.
            newest = (np.arange(interval) * substeps - self._longest_delay) // interval
            ticks = (newest[:, None] - np.arange(min(self._size, substeps))) * interval
        first = [substeps] if self._settings.padding == "initial" else []
        return frozenset([*np.unique((ticks - 1) % substeps + 1).tolist(), *first])


def _insert(rows: jax.Array, place: jax.Array, row: jax.Array) -> jax.Array:
    """Drops the first row, to make room at `place`."""
    index = jnp.expand_dims(jnp.arange(len(rows)), range(1, rows.ndim))
    return jnp.where(index == place, row, jnp.where(index < place, jnp.roll(rows, -1, 0), rows))


def _substeps(time: int | Variation, key: jax.Array, number: ArrayLike | None) -> jax.Array:
    if isinstance(time, Variation):
        return jnp.round(time(key, index=number)).astype(jnp.int32)
    return jnp.int32(time)


def _longest_delay(name: str, observable: Observable) -> int:
    delay, bound = observable.delay, observable.max_delay
    if not isinstance(delay, Variation):
        check_count(f"The delay of {name!r}", delay, 0, _LONGEST if bound is None else bound)
        return delay
    if bound is None and (most := highest(delay)) is not None:
        bound = round(most)
    if bound is None:
        raise UsageError(f"The delay of {name!r} has no evident bound. Give it a max_delay.")
    check_count(f"The longest delay of {name!r}", bound, 0, _LONGEST)
    return bound


def _check(name: str, observable: Observable) -> None:
    if not isinstance(observable.update_interval, Variation):
        check_count(f"The update_interval of {name!r}", observable.update_interval, 1, _LONGEST)
    if observable.buffer_size is not None:
        check_count(f"The buffer_size of {name!r}", observable.buffer_size, 1, _LONGEST)
    if observable.max_delay is not None:
        check_count(f"The max_delay of {name!r}", observable.max_delay, 0, _LONGEST)
    if isinstance(observable.aggregator, str) and observable.aggregator not in _AGGREGATORS:
        raise unknown(f"aggregator of {name!r}:", observable.aggregator, _AGGREGATORS)
    if observable.padding not in _PADDINGS:
        raise unknown(f"padding of {name!r}:", observable.padding, _PADDINGS)
