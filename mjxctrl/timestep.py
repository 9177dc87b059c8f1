"""What an environment returns, and how it reports failure."""

import enum
from collections import OrderedDict
from typing import NamedTuple

import jax
from dm_env import StepType


class TimeStep(NamedTuple):
    """dm_env's time step, in arrays. FIRST has reward 0 and discount 1.

    If the task has players, the reward and each observation start with an axis of them.
    """

    step_type: jax.Array
    reward: jax.Array
    discount: jax.Array
    observation: OrderedDict[str, jax.Array]

    def first(self) -> jax.Array:
        return self.step_type == int(StepType.FIRST)

    def mid(self) -> jax.Array:
        return self.step_type == int(StepType.MID)

    def last(self) -> jax.Array:
        return self.step_type == int(StepType.LAST)


class Status(enum.IntFlag):
    """The bits of `state.status`. A bit stays set until the next episode starts."""

    OK = 0
    BAD_ACTION = 1
    """The action was not finite. Ends the episode."""
    DIVERGED = 2
    """A position, velocity or acceleration was not finite or was over 1e10. Ends the episode."""
    SAMPLING_EXHAUSTED = 4
    """No acceptable start was found in the allowed tries; the last one drawn is used."""
    CONTACT_OVERFLOW = 8
    """There were more contacts than `contact_slots`, and the extra ones exerted no force."""
    NOT_SETTLED = 16
    """Props were still moving when `initializers.settle` ran out of time."""
    IK_FAILED = 32
    """`initializers.inverse_kinematics` did not reach its target."""
