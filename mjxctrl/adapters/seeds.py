"""From the seeds of other libraries to those of episodes."""

import hashlib
import pickle
from typing import TypeAlias

import numpy as np

from mjxctrl.errors import UsageError

Seed: TypeAlias = int | np.random.RandomState | None

_STATES_KEPT = 1000


def seed_data(seed: int | None) -> np.ndarray:
    """What a state's episodes are drawn from. Without a seed, fresh entropy."""
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise UsageError(f"A seed must be a whole number, 0 or more, or None; got {seed!r}.")
    return np.random.SeedSequence(seed).generate_state(2)


class EpisodeSeeds:
    """Lets a `RandomState` decide the next episode, as in dm_control, where users reseed it.

    While it is left alone, the episodes are those that the seed gives through any other adapter.
    """

    def __init__(self, seed: Seed):
        if isinstance(seed, np.random.RandomState):
            self.random, first = seed, seed_data(draw_seed(seed))
        else:
            first = seed_data(seed)
            self.random = np.random.RandomState(None if seed is None else int(seed) % 2**32)
        self._by_state = {_digest(self.random): first}

    def current(self) -> np.ndarray:
        if (known := self._by_state.get(_digest(self.random))) is not None:
            return known
        # Until something is drawn, the first word of the generator's state is its seed.
        word = int(np.ravel(self.random.get_state(legacy=False)["state"].get("key", 0))[0])
        is_fresh = _digest(self.random) == _digest(np.random.RandomState(word % 2**32))
        return seed_data(word if is_fresh else draw_seed(self.random))

    def advance(self, following: np.ndarray) -> None:
        """Moves the generator on, to a state that stands for the `following` episode."""
        draw_seed(self.random)
        self._by_state[_digest(self.random)] = following
        if len(self._by_state) > _STATES_KEPT:
            del self._by_state[next(iter(self._by_state))]


def draw_seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**32, dtype=np.uint32))


def _digest(random: np.random.RandomState) -> bytes:
    return hashlib.sha256(pickle.dumps(random.get_state(legacy=False))).digest()
