"""What the Gymnasium and PettingZoo environments share."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.observation.observer import FLAT_OBSERVATION_KEY
from mjxctrl.errors import unknown

RENDER_MODES = ["rgb_array", "human"]


def metadata(env: Environment, render_mode: str | None) -> dict[str, Any]:
    if render_mode is not None and render_mode not in RENDER_MODES:
        raise unknown("render_mode", render_mode, RENDER_MODES)
    return {"render_modes": RENDER_MODES, "render_fps": max(round(1 / env.control_timestep), 1)}


def action_space(env: Environment) -> spaces.Box:
    spec = env.action_spec()
    return spaces.Box(np.float32(spec.minimum), np.float32(spec.maximum), spec.shape)


def observation_space(env: Environment, flat: bool) -> spaces.Space[Any]:
    blank = OrderedDict((key, x.generate_value()) for key, x in env.observation_spec().items())
    return space_of(convert(np, env, blank, flat))


def space_of(example: Any) -> spaces.Space[Any]:
    if isinstance(example, Mapping):
        return spaces.Dict([(key, _box(x.shape, x.dtype)) for key, x in example.items()])
    return _box(example.shape, example.dtype)


def convert(xp: Any, env: Environment, observation: Mapping[str, Any], flat: bool) -> Any:
    """One environment's observation as a member of its space, in NumPy or in JAX.

    `flat` joins all but the images, and if that leaves one array, gives it bare.
    """
    parts = OrderedDict((key, x.astype(_dtype(x.dtype))) for key, x in observation.items())
    if not flat:
        return parts
    if features := [
        parts.pop(key).ravel() for key in compiled_task(env).observer.features(observation)
    ]:
        joined = xp.concatenate(features, dtype=np.float32)
        parts = OrderedDict({FLAT_OBSERVATION_KEY: joined} | parts)
    return parts if len(parts) > 1 else parts.popitem()[1]


def _dtype(dtype: np.dtype[Any]) -> Any:
    return np.float32 if dtype.kind in "fb" else dtype.type


def _box(shape: tuple[int, ...], dtype: np.dtype[Any]) -> spaces.Box:
    if dtype.kind in "iu":
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
    return spaces.Box(-np.inf, np.inf, shape)
