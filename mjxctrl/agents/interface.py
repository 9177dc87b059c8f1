"""Between an environment's observations and actions, and an agent's vectors."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import pydantic

from mjxctrl.agents.algorithms.experience import Observation, PixelObservation
from mjxctrl.agents.settings import Count, CountOrZero
from mjxctrl.composer.environment import Environment, compiled_task, require_single_agent
from mjxctrl.composer.observation.observer import FLAT_OBSERVATION_KEY
from mjxctrl.composer.rollout import action_range
from mjxctrl.composer.wrappers import stacked_steps
from mjxctrl.errors import UsageError

_PIXELS = "pixels"


@dataclasses.dataclass(frozen=True)
class Interface:
    """Plain lists, which are stored with a run. The images are not among `observation`."""

    observation: dict[str, list[CountOrZero]]  # Shapes, in the order in which they are joined.
    minimum: list[float]
    maximum: list[float]
    pixels: Annotated[list[Count], pydantic.Field(min_length=3)] | None = None  # The images' shape.
    history: Count = 1  # See `Encoder`.
    pixels_key: str = _PIXELS

    def __post_init__(self) -> None:
        if not 0 < len(self.minimum) == len(self.maximum):
            raise UsageError("minimum and maximum must have one number for each action")

    @classmethod
    def of(cls, env: Environment) -> "Interface":
        require_single_agent(env, "Training")
        specs = env.observation_spec()
        shapes = {key: list(map(int, spec.shape)) for key, spec in specs.items()}
        low, high = action_range(env.action_spec())
        if not (shapes and low.size):
            raise UsageError("An agent needs an observation and an actuator; this task lacks one.")
        for key in set(compiled_task(env).observer.image_keys) - {_PIXELS}:
            raise UsageError(f"The agents do not learn from {key}. Use Pixels({key}=False).")
        if not (
            images := [
                key for key in specs if key not in compiled_task(env).observer.features(specs)
            ]
        ):
            return cls(shapes, low.tolist(), high.tolist())
        if images[1:]:
            raise UsageError(
                f"The agents learn from one camera. Switch off all but one of {images}."
            )
        pixels = shapes.pop(images[0])
        return cls(shapes, low.tolist(), high.tolist(), pixels, int(stacked_steps(env)), images[0])

    @property
    def sizes(self) -> dict[str, int]:
        observed = sum(map(math.prod, self.observation.values()))
        return {"observation_size": observed, "action_size": len(self.minimum)}

    @property
    def stack_shape(self) -> tuple[int, ...]:
        """(frames, height, width, 3), however the frames were stacked."""
        assert self.pixels
        return math.prod(self.pixels[:-3]), *self.pixels[-3:]

    def observe(self, observation: Any) -> Observation:
        """Takes the environment's observation with any leading axes; or its one array."""
        if not self.pixels:
            return self._to_vector(observation)
        key = self.pixels_key
        features = dict(observation) if isinstance(observation, Mapping) else {key: observation}
        if key not in features:
            raise UsageError(f"The observation lacks {key!r}, of shape {self.pixels}.")
        images = jnp.asarray(features.pop(key))
        batch = _leading_axes(key, images, self.pixels)
        if images.dtype != jnp.uint8:
            raise UsageError(f"The policy takes uint8 pixels, from 0 to 255; got {images.dtype}.")
        vector = self._to_vector(features) if self.observation else jnp.zeros((*batch, 0))
        return PixelObservation(vector, images.reshape(*batch, *self.stack_shape))

    def to_action(self, action: jax.Array) -> jax.Array:
        """From [-1, 1] to the actuators' bounds."""
        low, high = jnp.array([self.minimum, self.maximum])
        return jnp.clip((low + high) / 2 + (high - low) / 2 * action, low, high)

    def _to_vector(self, observation: Any) -> jax.Array:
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
            parts.append(x.reshape(*_leading_axes(key, x, shape), math.prod(shape)))
        return jnp.concatenate(parts, -1)


def _leading_axes(key: str, x: jax.Array, shape: list[int]) -> tuple[int, ...]:
    batch, own = x.shape[: x.ndim - len(shape)], x.shape[x.ndim - len(shape) :]
    if list(own) != shape:
        raise UsageError(f"The policy takes {key!r} of shape {shape}; got {x.shape}.")
    return batch
