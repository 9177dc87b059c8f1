"""The definition of a task."""

import abc
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.physics.physics import Physics


class Task(abc.ABC):
    """A model, a start distribution, observations and a reward.

    Subclass it as a frozen dataclass. `build` runs once, on the host. The other methods are pure
    JAX functions of one environment, and run on every backend.
    """

    @abc.abstractmethod
    def build(self) -> mujoco.MjSpec:
        """The model."""

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        """Draws an episode's start, given the model at rest. It may write model fields too."""
        return physics

    @abc.abstractmethod
    def observe(self, physics: Physics) -> Mapping[str, jax.Array]:
        """What the agent sees. The keys keep their order."""

    @abc.abstractmethod
    def reward(self, physics: Physics) -> jax.Array:
        """The reward, a scalar, for the step that led here. Its action is `physics.data.ctrl`."""

    def terminated(self, physics: Physics) -> jax.Array:
        """Whether the episode ends here, with discount 0."""
        return jnp.array(False)

    def metrics(self, physics: Physics) -> Mapping[str, jax.Array]:
        """Diagnostics, which appear as `state.metrics`."""
        return {}
