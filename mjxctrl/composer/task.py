"""The definition of a task."""

import abc
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
from dm_env import specs

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.hooks import Hooks
from mjxctrl.composer.observable import Observable
from mjxctrl.errors import UsageError
from mjxctrl.physics.physics import Physics


class Task(Hooks, abc.ABC):
    """A model, a start distribution, observations and a reward.

    `build` runs once, on the host. The other methods are pure JAX functions of one environment, and
    run on every backend. What changes within an episode belongs in `remember`, not in an attribute.

    Attributes:
      observables: The task's own, which come after `observe`'s and before the entities'.
    """

    observables: Mapping[str, Observable] = MappingProxyType({})

    @abc.abstractmethod
    def build(self) -> mujoco.MjSpec | mjcf.Model | Entity:
        """The model, or the entity to which all others are attached."""

    def action_spec(self, actuators: specs.BoundedArray) -> specs.BoundedArray:
        """What `act` takes, given the actuators' ranges."""
        return actuators

    def act(self, physics: Physics, action: jax.Array) -> Physics:
        """Applies the agent's action."""
        return physics.replace(data=physics.data.replace(ctrl=action))

    def observe(self, physics: Physics) -> Mapping[str, jax.Array]:
        """What the agent sees at once and without noise. The keys keep their order."""
        return {}

    @abc.abstractmethod
    def reward(self, physics: Physics) -> jax.Array:
        """The reward, a scalar, for the step that led here. Its action is `physics.data.ctrl`."""

    def terminated(self, physics: Physics) -> jax.Array:
        """Whether the episode ends here, with discount 0."""
        return jnp.array(False)

    def metrics(self, physics: Physics) -> Mapping[str, jax.Array]:
        """Diagnostics, which appear as `state.metrics`."""
        return {}


def model_of(built: Any) -> mujoco.MjSpec | mjcf.Model:
    """From what `Task.build` returned."""
    model = built.model if isinstance(built, Entity) else built
    if not isinstance(model, mujoco.MjSpec | mjcf.Model):
        raise UsageError(
            f"build() must return a mujoco.MjSpec, an mjcf.Model or an Entity; got "
            f"{type(built).__name__}."
        )
    return model


def to_spec(built: Any) -> mujoco.MjSpec:
    model = model_of(built)
    return model.to_spec() if isinstance(model, mjcf.Model) else model
