"""What the helpers of several domains read from their physics."""

import mujoco
import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics


def frame(physics: MutablePhysics, body: str) -> np.ndarray:
    """Its axes are the columns, so `vector @ frame` is the vector in that frame."""
    return physics.named.data.xmat[body].reshape(3, 3)


def seen_from(physics: MutablePhysics, body: str, points: np.ndarray) -> np.ndarray:
    """Points of the world, in the body's frame."""
    return (points - physics.named.data.xpos[body]) @ frame(physics, body)


def sensors(physics: MutablePhysics, *names: str) -> np.ndarray:
    return physics.named.data.sensordata[list(names)]


def sensors_of_kind(physics: MutablePhysics, *kinds: mujoco.mjtSensor) -> np.ndarray:
    model = physics.model
    is_wanted = np.isin(model.sensor_type, [int(x) for x in kinds])
    return physics.data.sensordata[np.repeat(is_wanted, model.sensor_dim)]


def hinge_state(physics: MutablePhysics) -> tuple[np.ndarray, np.ndarray]:
    """The angles and the speeds of all hinges."""
    model, data = physics.model, physics.data
    is_hinge = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
    return data.qpos[model.jnt_qposadr[is_hinge]], data.qvel[model.jnt_dofadr[is_hinge]]
