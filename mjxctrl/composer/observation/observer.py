"""Puts a task's observations and a camera's images together, as the agent gets them."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import specs
from jax.typing import ArrayLike

from mjxctrl.composer.observation.pixels import Pixels, image_keys, make_camera
from mjxctrl.errors import UsageError
from mjxctrl.physics.physics import Physics

FLAT_OBSERVATION_KEY = "observations"

Observation = OrderedDict[str, jax.Array]


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> object: ...


Entry = TypeVar("Entry", bound=_Shaped)


class Observer:
    """`sense(physics, tick, key)` gives what the task and its entities observe."""

    def __init__(
        self,
        sense: Callable[[Physics, jax.Array, jax.Array], Mapping[str, ArrayLike]],
        model: mujoco.MjModel,
        num_players: int | None,
        is_flat: bool,
        pixels: Pixels | None,
    ):
        self.pixels, self.image_keys = pixels, image_keys(pixels) if pixels else ()
        self._sense, self._is_flat = sense, is_flat
        self.player_axis = () if num_players is None else (num_players,)
        self._camera = make_camera(pixels, model) if pixels else None

    def observe(self, physics: Physics, tick: jax.Array, key: jax.Array) -> Observation:
        is_blind = self.pixels and not self.pixels.features
        seen = in_order({} if is_blind else self._sense(physics, tick, key))
        self._check(seen)
        return in_order((self._flatten(seen) if self._is_flat else seen) | self.images(physics))

    def images(self, physics: Physics) -> dict[str, jax.Array]:
        """What `pixels` asks for. All players see the same."""
        images = self._camera(physics) if self._camera else {}
        return {
            name: jnp.broadcast_to(images[name], self.player_axis + images[name].shape)
            for name in self.image_keys
        }

    def features(self, observation: Mapping[str, Entry]) -> dict[str, Entry]:
        """All but the images: those of `pixels`, and any uint8 of shape (..., height, width, 3)."""

        def is_rgb(x: Entry) -> bool:
            return x.dtype == np.uint8 and len(x.shape) >= 3 and x.shape[-1] == 3

        return {k: x for k, x in observation.items() if not (k in self.image_keys or is_rgb(x))}

    def spec(self, shapes: Mapping[str, jax.ShapeDtypeStruct]) -> OrderedDict[str, specs.Array]:
        """Entities' cameras are bounded, as in dm_control's Composer, and its suite's are not."""
        cameras = shapes.keys() - self.features(shapes).keys() - set(self.image_keys)

        def spec(key: str, x: jax.ShapeDtypeStruct) -> specs.Array:
            if key in cameras:
                return specs.BoundedArray(x.shape, x.dtype, 0, 255, key)
            return specs.Array(x.shape, x.dtype, key)

        return OrderedDict((key, spec(key, x)) for key, x in shapes.items())

    def _flatten(self, seen: Observation) -> dict[str, jax.Array]:
        if not (features := self.features(seen)):
            return seen
        rows = [x.reshape(*self.player_axis, -1) for x in features.values()]
        images = {name: x for name, x in seen.items() if name not in features}
        return {FLAT_OBSERVATION_KEY: jnp.concatenate(rows, -1)} | images

    def _check(self, seen: Observation) -> None:
        for name, x in seen.items():
            if name in self.image_keys:
                raise UsageError(f"The task has an observation {name!r} of its own. Rename it.")
            if self.player_axis and x.shape[:1] != self.player_axis:
                raise UsageError(
                    f"The observation {name!r} has shape {x.shape}, and must start with an axis "
                    f"of the {self.player_axis[0]} players. Stack one for each, or disable it."
                )


def in_order(arrays: Mapping[str, ArrayLike]) -> OrderedDict[str, jax.Array]:
    """JAX would sort a plain dict. The cast drops weak types, which would cause a second trace."""
    return OrderedDict((key, jnp.asarray(x, jnp.asarray(x).dtype)) for key, x in arrays.items())
