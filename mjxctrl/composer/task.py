"""The definition of a task."""

import abc
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import specs

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.hooks import Hooks
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.errors import UsageError, unknown
from mjxctrl.physics.fields import EXTRA
from mjxctrl.physics.physics import Physics


class Task(Hooks, abc.ABC):
    """A model, a start distribution, observations and a reward.

    `build` runs once, on the host. The other methods are pure JAX functions of one environment, and
    run on every backend. What changes within an episode belongs in `remember`, not in an attribute.

    Attributes:
      observables: The task's own, which come after `observe`'s and before the entities'.
      num_players: If not None, the action, the reward and every observation have a first axis of
        this length. The players share the discount, and their episodes end together.
      ends_with_forward: Whether a control step ends with a whole `forward`, so that forces and
        their sensors describe the new state and not the last substep.
      extra_fields: What to compute beyond the usual fields. "cfrc_ext", "cinert", "qfrc_bias",
        "qfrc_constraint", "M" (dense) and "substep_xpos" (`xpos` as `mj_step` leaves it) appear in
        `physics.named.data`, and "contact" gives `physics.contacts`.
    """

    observables: Mapping[str, Observable] = MappingProxyType({})
    num_players: int | None = None
    ends_with_forward: bool = False
    extra_fields: Sequence[str] = ()

    @abc.abstractmethod
    def build(self) -> mujoco.MjSpec | mjcf.Model | Entity:
        """The model, or the entity to which all others are attached."""

    def action_spec(self, actuators: specs.BoundedArray) -> specs.BoundedArray:
        """What `act` takes, given the actuators' ranges. Players get equal runs of them."""
        if self.num_players is None:
            return actuators
        if actuators.shape[0] % self.num_players:
            raise UsageError(
                f"{self.num_players} players cannot share {actuators.shape[0]} actuators equally. "
                f"Give the task an action_spec() and an act()."
            )
        low, high = (
            x.reshape(self.num_players, -1) for x in (actuators.minimum, actuators.maximum)
        )
        return actuators.replace(shape=low.shape, minimum=low, maximum=high)

    def act(self, physics: Physics, action: jax.Array) -> Physics:
        """Applies the agent's action."""
        ctrl = action if self.num_players is None else action.ravel()
        return physics.replace(data=physics.data.replace(ctrl=ctrl))

    def observe(self, physics: Physics) -> Mapping[str, jax.Array]:
        """What the agent sees at once and without noise. The keys keep their order."""
        return {}

    @abc.abstractmethod
    def reward(self, physics: Physics) -> jax.Array:
        """A scalar, or one a player, for the step that led here, whose action is `data.ctrl`."""

    def terminated(self, physics: Physics) -> jax.Array:
        """Whether the episode ends here, with discount 0."""
        return jnp.array(False)

    def truncated(self, physics: Physics) -> jax.Array:
        """Whether the episode ends here with discount 1, as at a time limit. `terminated` wins."""
        return jnp.array(False)

    def metrics(self, physics: Physics) -> Mapping[str, jax.Array]:
        """Diagnostics, which appear as `state.metrics`."""
        return {}

    def remember_model(self, physics: Physics, model: mujoco.MjModel) -> Physics:
        """For `Env.from_mujoco`: remembers what the given model tells of the episode."""
        return physics

    def dm_env_observation(
        self, player: int, observation: Mapping[str, np.ndarray]
    ) -> Mapping[str, np.ndarray]:
        """One player's own observation, in the order and the shapes that dm_env users expect."""
        return observation


class FollowsRecording(Task):
    """A task whose control steps are the frames of a recording, which its images show too."""

    @property
    @abc.abstractmethod
    def frame_seconds(self) -> float: ...

    @abc.abstractmethod
    def add_ghost(self, physics: Physics, model: mujoco.MjModel, scene: mujoco.MjvScene) -> None:
        """Adds the recording's present frame to a scene of MuJoCo's renderer."""


def extra_fields_of(task: Task) -> tuple[str, ...]:
    asked = [task.extra_fields] if isinstance(task.extra_fields, str) else task.extra_fields
    for name in set(asked) - set(EXTRA):
        raise unknown("entry of extra_fields", name, EXTRA)
    return tuple(name for name in EXTRA if name in asked)


def model_of(built: object) -> mujoco.MjSpec | mjcf.Model:
    """From what `Task.build` returned."""
    model = built.model if isinstance(built, Entity) else built
    if not isinstance(model, mujoco.MjSpec | mjcf.Model):
        raise UsageError(
            f"build() must return a mujoco.MjSpec, an mjcf.Model or an Entity; got "
            f"{type(built).__name__}."
        )
    return model


def to_spec(built: object) -> mujoco.MjSpec:
    model = model_of(built)
    return model.to_spec() if isinstance(model, mjcf.Model) else model
