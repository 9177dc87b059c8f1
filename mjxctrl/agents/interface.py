"""Between an environment's observations and actions, and an agent's vectors."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mjxctrl.composer.env import FLAT_OBSERVATION_KEY, Env
from mjxctrl.composer.rollout import action_range
from mjxctrl.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Interface:
    """Plain lists, which are stored with a run."""

    observation: dict[str, list[int]]  # Shapes, in the order in which they are joined.
    minimum: list[float]
    maximum: list[float]

    @classmethod
    def of(cls, env: Env) -> "Interface":
        shapes = {key: list(spec.shape) for key, spec in env.observation_spec().items()}
        low, high = action_range(env.action_spec())
        if not (shapes and low.size):
            raise UsageError("An agent needs an observation and an actuator; this task lacks one.")
        return cls(shapes, low.tolist(), high.tolist())

    @property
    def sizes(self) -> dict[str, int]:
        observed = sum(map(math.prod, self.observation.values()))
        return {"observation_size": observed, "action_size": len(self.minimum)}

    def to_vector(self, observation: Any) -> jax.Array:
        """Takes the environment's mapping or its flat form, with any leading axes."""
        shapes = self.observation
        if not isinstance(observation, Mapping):
            observation = {FLAT_OBSERVATION_KEY: observation}
        if list(observation) == [FLAT_OBSERVATION_KEY] != list(shapes):
            shapes = {FLAT_OBSERVATION_KEY: [self.sizes["observation_size"]]}
        parts = []
        for key, shape in shapes.items():
            if key not in observation:
                raise UsageError(f"The observation lacks {key!r}. The policy takes {shapes}.")
            x = jnp.asarray(observation[key], float)
            batch, own = x.shape[: x.ndim - len(shape)], x.shape[x.ndim - len(shape) :]
            if list(own) != shape:
                raise UsageError(f"The policy takes {key!r} of shape {shape}; got {x.shape}.")
            parts.append(x.reshape(*batch, math.prod(shape)))
        return jnp.concatenate(parts, -1)

    def to_action(self, action: jax.Array) -> jax.Array:
        """From [-1, 1] to the actuators' bounds."""
        low, high = jnp.array([self.minimum, self.maximum])
        return jnp.clip((low + high) / 2 + (high - low) / 2 * action, low, high)
