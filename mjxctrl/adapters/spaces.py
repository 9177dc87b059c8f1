"""What Gymnasium's single and vector environments share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from mjxctrl.composer.env import Env
from mjxctrl.errors import unknown

RENDER_MODES = ["rgb_array", "human"]


def metadata(env: Env, render_mode: str | None) -> dict[str, Any]:
    if render_mode is not None and render_mode not in RENDER_MODES:
        raise unknown("render_mode", render_mode, RENDER_MODES)
    return {"render_modes": RENDER_MODES, "render_fps": max(round(1 / env.control_timestep), 1)}


def action_space(env: Env) -> spaces.Box:
    spec = env.action_spec()
    return spaces.Box(np.float32(spec.minimum), np.float32(spec.maximum), spec.shape)


def observation_space(env: Env, flat: bool) -> spaces.Space[Any]:
    parts = env.observation_spec()
    if flat:
        return spaces.Box(-np.inf, np.inf, (sum(math.prod(x.shape) for x in parts.values()),))
    return spaces.Dict([(key, _box(spec.shape, spec.dtype)) for key, spec in parts.items()])


def convert(xp: Any, observation: Mapping[str, Any], flat: bool) -> Any:
    """One environment's observation as a member of its space, in NumPy or in JAX."""
    if flat:
        return xp.concatenate([x.ravel() for x in observation.values()], dtype=np.float32)
    return type(observation)((key, x.astype(_dtype(x.dtype))) for key, x in observation.items())  # type: ignore[call-arg]


def _dtype(dtype: np.dtype[Any]) -> Any:
    return np.float32 if dtype.kind in "fb" else dtype.type


def _box(shape: tuple[int, ...], dtype: np.dtype[Any]) -> spaces.Box:
    if dtype.kind in "iu":
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
    return spaces.Box(-np.inf, np.inf, shape)
