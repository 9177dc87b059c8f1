"""Fills `sensordata`. Sensors of contacts or of sums along the tree are ours, the rest MJX's."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import chex
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.engine.mjx_stages import run_mjx
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.sensors import acceleration, rangefinders, velocity
from mjxctrl.physics.engine.smooth.forces import transmit
from mjxctrl.physics.engine.types import Dynamics, Motion, stage
from mjxctrl.physics.fields import Array

_SENSOR, _STAGE, _OBJ = mujoco.mjtSensor, mujoco.mjtStage, mujoco.mjtObj

_OF_MOTION = rangefinders.SENSORS | velocity.SENSORS
OURS = frozenset(_OF_MOTION | acceleration.SENSORS)

# MJX's other sensors of the acceleration stage read results that only its own solver leaves.
_BY_MJX_AFTER_SOLVER = (
    _SENSOR.mjSENS_ACTUATORFRC,
    _SENSOR.mjSENS_JOINTACTFRC,
    _SENSOR.mjSENS_TENDONACTFRC,
)

MjxStage = Callable[[mjx.Model, mjx.Data], mjx.Data]
Source = TypeVar("Source")


def unsupported(model: mujoco.MjModel) -> np.ndarray:
    """Which of its sensors nothing here computes."""
    after_solver = model.sensor_needstage == int(_STAGE.mjSTAGE_ACC)
    by_mjx = np.isin(model.sensor_type, list(mjx.SensorType))
    by_mjx &= ~after_solver | np.isin(model.sensor_type, list(map(int, _BY_MJX_AFTER_SOLVER)))
    return ~(by_mjx | np.isin(model.sensor_type, list(OURS)))


@stage
def sense_motion(m: Model, motion: Motion, sensordata: Array) -> Array:
    """The sensors of positions and velocities."""
    watched = np.append(m.sensor_objtype, m.sensor_reftype)

    def sense(model: mjx.Model, data: mjx.Data) -> mjx.Data:
        data = mjx.camlight(model, data) if int(_OBJ.mjOBJ_CAMERA) in watched else data
        data = transmit(model, data) if int(_OBJ.mjOBJ_ACTUATOR) in watched else data
        return mjx.sensor_vel(model, mjx.sensor_pos(model, data))

    due = _due(m, _STAGE.mjSTAGE_POS, _STAGE.mjSTAGE_VEL)
    sensordata = _by_mjx(m, due, sense, (motion,), sensordata)
    return _by_us(m, due, _OF_MOTION, lambda: motion, sensordata)


@stage
def sense_forces(m: Model, now: Dynamics, sensordata: Array, when: Array | bool) -> Array:
    """The sensors of accelerations and forces, `when` that holds."""

    def sense() -> Array:
        by_mjx = _by_mjx(m, due, mjx.sensor_acc, (now.motion, now.actuation), sensordata)
        return _by_us(m, due, acceleration.SENSORS, lambda: acceleration.accelerate(m, now), by_mjx)

    if not (due := _due(m, _STAGE.mjSTAGE_ACC)).any():
        return sensordata
    return sense() if when is True else jax.lax.cond(when, sense, lambda: sensordata)


def _due(m: Model, *stages: mujoco.mjtStage) -> np.ndarray:
    is_on = not m.disables(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    return np.isin(m.sensor_needstage, list(map(int, stages))) & is_on


def _by_mjx(
    m: Model, due: np.ndarray, sense: MjxStage, inputs: tuple[object, ...], sensordata: Array
) -> Array:
    if not (due := due & ~np.isin(m.sensor_type, list(OURS))).any():
        return sensordata
    needstage = np.where(due, m.sensor_needstage, int(_STAGE.mjSTAGE_NONE))

    def sense_those(model: mjx.Model, data: mjx.Data) -> mjx.Data:
        return sense(model.replace(sensor_needstage=needstage), data)

    return run_mjx(m, sense_those, inputs, "sensordata", sensordata=sensordata)[0]


def _by_us(
    m: Model,
    due: np.ndarray,
    sensors: Mapping[int, Callable[[Model, Source, np.ndarray], Array]],
    prepare: Callable[[], Source],
    sensordata: Array,
) -> Array:
    if not (kinds := sorted(sensors.keys() & set(m.sensor_type[due].tolist()))):
        return sensordata
    source = prepare()
    for kind in kinds:
        (ids,) = np.nonzero(m.sensor_type == kind)
        values, size = sensors[kind](m, source, ids), m.sensor_dim[ids[0]]
        chex.assert_shape(values, (len(ids), size, None))
        cutoff = jnp.where(m.sensor_cutoff[ids] > 0, m.sensor_cutoff[ids], jnp.inf)[:, None]
        place = m.sensor_adr[ids, None] + np.arange(size)
        sensordata = jnp.asarray(sensordata).at[place].set(jnp.clip(values, -cutoff, cutoff))
    return sensordata
