"""Fills `sensordata`. Sensors of frames, joints and tendons are MJX's, and the rest are ours."""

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
from mjxctrl.physics.engine.sensors import acceleration, contact, loads, rangefinders
from mjxctrl.physics.engine.sensors import motion as of_motion
from mjxctrl.physics.engine.types import Dynamics, Motion, stage
from mjxctrl.physics.fields import Array, Between
from mjxctrl.physics.transforms.derivatives import seldom_read

_STAGE = mujoco.mjtStage

_OF_MOTION = rangefinders.SENSORS | of_motion.SENSORS
OURS = frozenset([*_OF_MOTION, *acceleration.SENSORS, contact.TYPE])
KNOWN = OURS | {int(x) for x in mjx.SensorType if x != mjx.SensorType.TACTILE}

Source = TypeVar("Source")


def watched_before_solving(model: mujoco.MjModel) -> tuple[Between, ...]:
    """The contacts that sensors report without their forces, and so for the newest state."""
    is_early = model.sensor_needstage != int(_STAGE.mjSTAGE_ACC)
    (sensors,) = np.nonzero((model.sensor_type == contact.TYPE) & is_early)
    return tuple(contact.watched(model, x) for x in sensors.tolist())


@stage
def sense_motion(
    m: Model, motion: Motion, watched: contact.Source | None, actuated: Array, sensordata: Array
) -> Array:
    """The sensors of positions and velocities."""
    due = _due(m, _STAGE.mjSTAGE_POS, _STAGE.mjSTAGE_VEL)
    sensordata = _by_mjx(m, due & ~np.isin(m.sensor_type, list(OURS)), motion, sensordata)
    sensordata = _of_contacts(m, due, watched, sensordata)
    sensordata = _by_us(m, due, _OF_MOTION, lambda: motion, sensordata)
    if not (of_actuators := m.sensor_type == int(mujoco.mjtSensor.mjSENS_ACTUATORVEL)).any():
        return sensordata
    is_idle = ~actuated | m.disables(mujoco.mjtDisableBit.mjDSBL_ACTUATION)  # C then skips these.
    return jnp.where(np.repeat(of_actuators, m.sensor_dim)[:, None] & is_idle, 0, sensordata)


@stage
def sense_forces(m: Model, now: Dynamics, sensordata: Array, when: Array | bool) -> Array:
    """The sensors of accelerations and forces, `when` that holds."""

    def sense() -> Array:
        source = None
        if now.contacts and now.solution.contacts:
            wrench = loads.in_contact_frame(now.solution.contacts)
            source = contact.Source(now.motion, now.pairs, now.contacts, wrench)
        so_far = _of_contacts(m, due, source, sensordata)
        return _by_us(m, due, acceleration.SENSORS, lambda: acceleration.accelerate(m, now), so_far)

    if not (due := _due(m, _STAGE.mjSTAGE_ACC)).any():
        return sensordata
    return seldom_read(
        sense if when is True else lambda: jax.lax.cond(when, sense, lambda: sensordata)
    )


def _due(m: Model, *stages: mujoco.mjtStage) -> np.ndarray:
    is_on = not m.disables(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    return np.isin(m.sensor_needstage, list(map(int, stages))) & is_on


def _by_mjx(m: Model, due: np.ndarray, motion: Motion, sensordata: Array) -> Array:
    def sense(model: mjx.Model, data: mjx.Data) -> mjx.Data:
        needstage = np.where(due, m.sensor_needstage, int(_STAGE.mjSTAGE_NONE))
        model = model.replace(sensor_needstage=needstage)
        if int(mujoco.mjtObj.mjOBJ_CAMERA) in np.append(m.sensor_objtype, m.sensor_reftype):
            data = mjx.camlight(model, data)
        return mjx.sensor_vel(model, mjx.sensor_pos(model, data))

    if not due.any():
        return sensordata
    return run_mjx(m, sense, (motion,), "sensordata", sensordata=sensordata)[0]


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
        cutoff = jnp.where(m.sensor_cutoff[ids] > 0, m.sensor_cutoff[ids], jnp.inf)[:, None]
        values = jnp.clip(sensors[kind](m, source, ids), -cutoff, cutoff)
        sensordata = _write(m, ids, values, sensordata)
    return sensordata


def _of_contacts(
    m: Model, due: np.ndarray, source: contact.Source | None, sensordata: Array
) -> Array:
    due = due & (m.sensor_type == contact.TYPE)
    for settings in np.unique(m.sensor_intprm[due], axis=0):
        (ids,) = np.nonzero(due & (m.sensor_intprm == settings).all(1))
        sensordata = (
            _write(m, ids, contact.read(m, source, ids), sensordata) if source else sensordata
        )
    return sensordata


def _write(m: Model, ids: np.ndarray, values: Array, sensordata: Array) -> Array:
    size = m.sensor_dim[ids[0]]
    chex.assert_shape(values, (len(ids), size, None))
    return jnp.asarray(sensordata).at[m.sensor_adr[ids, None] + np.arange(size)].set(values)
