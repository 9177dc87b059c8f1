"""Stands in for `dm_control.suite.wrappers.pixels`."""

from collections.abc import Mapping

import dm_env
import numpy as np

from mjxctrl.suite.wrappers import base
from mjxctrl.suite.wrappers.base import STATE_KEY

__all__ = ["STATE_KEY", "Wrapper"]


class Wrapper(base.AddsObservation):
    """Observes `physics.render(**render_kwargs)`, which is MuJoCo's own image."""

    def __init__(
        self,
        env: dm_env.Environment,
        pixels_only: bool = True,
        render_kwargs: Mapping[str, object] | None = None,
        observation_key: str = "pixels",
    ):
        self._render_kwargs = {} if render_kwargs is None else render_kwargs
        super().__init__(env, observation_key, alone=pixels_only)

    def _observe(self) -> np.ndarray:
        return self._env.physics.render(**self._render_kwargs)
