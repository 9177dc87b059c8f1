"""Hands one moment of one episode to plain MuJoCo, and takes one back."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.fields import FORCES, INPUTS, Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.physics import (
    Physics,
    at_rest,
    backend_of,
    check_writable,
    inputs_of,
    overrides_of,
    with_overrides,
)

_LAYOUT = ("nq", "nv", "nu", "na", "nbody", "njnt", "ngeom", "nsite", "nmocap", "neq")


def to_mujoco(physics: Physics) -> tuple[mujoco.MjModel, mujoco.MjData]:
    model = backend_of(physics).model_for(overrides_of(physics))
    conversion.prepare_for_overrides(model, overrides_of(physics))
    data = mujoco.MjData(model)
    load(physics, model, data, overrides_of(physics))
    return model, data


def load(
    physics: Physics, model: mujoco.MjModel, data: mujoco.MjData, model_fields: Iterable[str]
) -> None:
    """Puts the moment in `physics` into `data`, and these of its fields into `model`."""
    backend, physics = backend_of(physics), jax.device_get(physics)
    for name in model_fields:
        compiled, own = (conversion.model_field(x, name) for x in (backend.mj_model, model))
        own[...] = conversion.restore_precision(np.asarray(overrides_of(physics)[name]), compiled)
    backend.load_state(inputs_of(physics), data)
    mujoco.mj_forward(model, data)
    # These describe the last substep, which mj_forward cannot know.
    for name in FORCES:
        getattr(data, name)[...] = getattr(physics.data, name)
    senses_force = model.sensor_needstage == int(mujoco.mjtStage.mjSTAGE_ACC)
    np.copyto(
        data.sensordata, physics.data.sensordata, where=np.repeat(senses_force, model.sensor_dim)
    )


def from_mujoco(
    backend: Backend, model: mujoco.MjModel, data: mujoco.MjData, model_fields: Iterable[str]
) -> Physics:
    """The state in `data`, with these fields of `model`. Its computed fields are stale."""
    for source in (model, data.model):
        check_layout(backend, source)
    written = {**conversion.read_fields(data, INPUTS), **backend.own_fields(data)}
    overrides: Fields = {
        x: jnp.array(conversion.model_field(model, x), float) for x in model_fields
    }
    for name in overrides:
        check_writable(backend, name)
    return with_overrides(at_rest(backend, jax.tree.map(jnp.array, written)), overrides)


def check_layout(backend: Backend, model: mujoco.MjModel, sizes: Iterable[str] = ()) -> None:
    """Refuses a model with other numbers of elements than the task's, or of these `sizes`."""
    for size in (*_LAYOUT, *sizes):
        if getattr(model, size) != getattr(backend.mj_model, size):
            raise UsageError(
                f"This MuJoCo model has {size} = {getattr(model, size)}, and the task's has "
                f"{getattr(backend.mj_model, size)}. Pass a model and data of the same task."
            )
