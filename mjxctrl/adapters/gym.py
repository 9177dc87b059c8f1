"""Gymnasium's interface, for one environment."""

from typing import Any

import gymnasium
import numpy as np

from mjxctrl.adapters import spaces
from mjxctrl.adapters.programs import Result
from mjxctrl.adapters.stateful import make_stateful
from mjxctrl.adapters.viewer import Window
from mjxctrl.composer.environment import Environment, compiled_task, require_single_agent
from mjxctrl.rendering.renderer import camera_id


class GymnasiumEnv(gymnasium.Env[Any, np.ndarray]):
    metadata = {"render_modes": spaces.RENDER_MODES}  # noqa: RUF012  Gymnasium's own declaration.

    def __init__(
        self,
        env: Environment,
        flat_observation: bool,
        render_mode: str | None,
        picture: dict[str, Any],
    ):
        self.metadata, self.render_mode = spaces.metadata(env, render_mode), render_mode
        self.action_space = spaces.action_space(env)
        self.observation_space = spaces.observation_space(env, flat_observation)
        self._stateful, self._flat = make_stateful(env), flat_observation
        self.physics, self._picture = self._stateful.physics, picture
        self._window: Window | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._stateful.seed(seed)
        return self._hand_out(self._stateful.reset())

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._stateful.needs_reset:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset().")
        outcome = self._stateful.step(action)
        (observation, info), timestep = self._hand_out(outcome), outcome.timestep
        terminated = bool(timestep.discount == 0)
        return (
            observation,
            np.asarray(timestep.reward).tolist(),
            terminated,
            bool(timestep.last()) and not terminated,
            info,
        )

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return self.physics.render(**self._picture)
        if self.render_mode == "human":
            self._window = self._window or Window(
                self.physics.model, self.physics.data, self._picture["camera_id"]
            )
            self._window.show(self._stateful.env.control_timestep)
        return None

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_window": None}

    def _hand_out(self, outcome: Result) -> tuple[Any, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        info = {key: x.item() if x.ndim == 0 else x for key, x in outcome.metrics.items()}
        return spaces.convert(
            np, self._stateful.env, outcome.timestep.observation, self._flat
        ), info


def to_gymnasium(
    env: Environment,
    *,
    flat_observation: bool = True,
    render_mode: str | None = None,
    camera: int | str | None = None,
    height: int = 240,
    width: int = 320,
) -> GymnasiumEnv:
    """A `gymnasium.Env` whose `info` is the task's metrics, with a mutable `physics`.

    A non-finite action or a divergence raises `PhysicsError`.

    Args:
      env: Any environment.
      flat_observation: One float32 `Box`, or if False a `Dict`.
      render_mode: "rgb_array", or "human" for MuJoCo's viewer.
      camera: A name or index. The default is the model's first, or else the free camera.
      height: Of a rendered image.
      width: Of a rendered image.
    """
    require_single_agent(env, "Gymnasium")
    picture = {
        "camera_id": camera_id(compiled_task(env).backend.mj_model, camera),
        "height": height,
        "width": width,
    }
    return GymnasiumEnv(env, flat_observation, render_mode, picture)
