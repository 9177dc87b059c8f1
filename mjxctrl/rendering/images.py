"""Images as observations: what is asked for, and MuJoCo's own through a host callback."""

import copy
import threading
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.fields import Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.physics import Physics, overrides_of
from mjxctrl.physics.transforms.batching import per_environment
from mjxctrl.physics.transforms.callbacks import call_host
from mjxctrl.physics.transforms.derivatives import refused
from mjxctrl.rendering.renderer import Renderer

_STATE = ("qpos", "act", "ctrl", "mocap_pos", "mocap_quat")  # Muscles take their colour from act.


class Request(NamedTuple):
    camera: int
    height: int
    width: int
    depth: bool
    segmentation: bool
    shadows: bool
    antialias: bool

    def shapes(self, *batch: int) -> dict[str, jax.ShapeDtypeStruct]:
        size = (*batch, self.height, self.width)
        shapes = {"pixels": jax.ShapeDtypeStruct((*size, 3), np.uint8)}
        if self.depth:
            shapes["depth"] = jax.ShapeDtypeStruct(size, np.float32)
        if self.segmentation:
            shapes["segmentation"] = jax.ShapeDtypeStruct((*size, 2), np.int32)
        return shapes

    def without_derivative(self, fields: Fields) -> Fields:
        """Colours are integers, and so have none anyway."""
        if self.depth:
            return refused(fields, "No backend has the derivative of a depth image. Leave it out.")
        return jax.lax.stop_gradient(fields)


class HostRenderer:
    """Draws a batch's environments one after another, with OpenGL."""

    def __init__(self, model: mujoco.MjModel, request: Request):
        self._compiled, self._request = model, request
        self._model, self._data = copy.copy(model), mujoco.MjData(model)
        self._renderer, self._lock = Renderer(), threading.Lock()
        self._renderer.start(model)  # Raises here if there is no OpenGL, and not in a callback.

    def __call__(self, physics: Physics) -> Fields:
        def on_batch(state: Fields, overrides: Fields) -> Fields:
            shapes = self._request.shapes(len(state["qpos"]))
            return cast(Fields, call_host(self._on_host, shapes, state, overrides))

        state = {name: getattr(physics.data, name) for name in _STATE}
        given = jax.tree.map(jnp.float32, (state, overrides_of(physics)))
        return per_environment(on_batch)(*map(self._request.without_derivative, given))

    def _on_host(self, state: Fields, overrides: Fields) -> Fields:
        with self._lock:
            conversion.prepare_for_overrides(self._model, overrides)
            frames = [self._draw(state, overrides, i) for i in range(len(state["qpos"]))]
            for name in overrides:
                own, compiled = (
                    conversion.model_field(x, name) for x in (self._model, self._compiled)
                )
                own[...] = compiled
        return jax.tree.map(lambda *images: np.stack(images), *frames)

    def _draw(self, state: Fields, overrides: Fields, i: int) -> dict[str, np.ndarray]:
        model, data, ask = self._model, self._data, self._request
        for name, values in overrides.items():
            conversion.model_field(model, name)[...] = values[i]
        for name, values in state.items():
            setattr(data, name, values[i])
        mujoco.mj_fwdKinematics(model, data)
        mujoco.mj_makeConstraint(model, data)  # A tendon at its limit changes colour.
        view = model, data, ask.camera, ask.height, ask.width
        return {
            name: self._renderer.render(*view, name == "depth", name == "segmentation")
            for name in ask.shapes()
        }
