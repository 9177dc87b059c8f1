"""What A3C and PPO have in common: they learn from the latest unroll alone, at a falling rate."""

import dataclasses
from typing import Annotated

import optax

from mjxctrl.agents.algorithms.agent import Agent, falling_rate
from mjxctrl.agents.settings import (
    Count,
    NonNegative,
    whole,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnPolicy(Agent):
    phases: Count = 8
    learning_rate: NonNegative = 3e-4
    final_learning_rate: NonNegative = 3e-5
    # From the one rate to the other; 0 keeps the first.
    decay_steps: Annotated[int, whole(0, 10**12)] = 10_000_000
    reward_scale: NonNegative = 0.1

    def schedule(self, updates_an_iteration: int) -> optax.Schedule:
        updates = self.decay_steps * updates_an_iteration // (self.envs * self.unroll)
        return falling_rate(self.learning_rate, self.final_learning_rate, updates)
