"""Sensors of a subtree's or an actuator's motion. Each gives (sensors, dim, L) for their ids."""

from collections.abc import Callable

import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import total
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.engine.math.spatial import linear_at
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth.dynamics import origins
from mjxctrl.physics.engine.smooth.kinematics import subtree_mean
from mjxctrl.physics.engine.smooth.transmission import transmission
from mjxctrl.physics.engine.types import Motion
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize


def _subtree_velocity(m: Model, motion: Motion, ids: np.ndarray) -> Array:
    mean = subtree_mean(m, _com_velocity(m, motion))
    return mean[m.sensor_objid[ids]].stack(len(ids), motion.state.lanes)


def _subtree_angular_momentum(m: Model, motion: Motion, ids: np.ndarray) -> Array:
    poses, bodies = motion.poses, m.sensor_objid[ids]
    momentum = (_com_velocity(m, motion) * m.body_mass).stack(m.nbody, motion.state.lanes)
    angular = vec.unapply(poses.ximat, motion.velocities.cvel[:, :3])
    own = vec.apply(poses.ximat, m.body_inertia * angular)
    orbital = vec.cross(poses.xipos - poses.subtree_com[bodies, None], momentum)
    return total(materialize((own + orbital) * m.tree.subtree[bodies, :, None, None]), 1)


def _com_velocity(m: Model, motion: Motion) -> Vector:
    offset = motion.poses.sparse.xipos - origins(m, motion.poses)
    return linear_at(offset, motion.velocities.of_body)


def _actuator_length(m: Model, motion: Motion, ids: np.ndarray) -> Array:
    return transmission(m, motion).actuator_length[m.sensor_objid[ids], None]


def _actuator_velocity(m: Model, motion: Motion, ids: np.ndarray) -> Array:
    return transmission(m, motion).actuator_velocity[m.sensor_objid[ids], None]


SENSORS: dict[int, Callable[[Model, Motion, np.ndarray], Array]] = {
    int(mujoco.mjtSensor.mjSENS_SUBTREELINVEL): _subtree_velocity,
    int(mujoco.mjtSensor.mjSENS_SUBTREEANGMOM): _subtree_angular_momentum,
    int(mujoco.mjtSensor.mjSENS_ACTUATORPOS): _actuator_length,
    int(mujoco.mjtSensor.mjSENS_ACTUATORVEL): _actuator_velocity,
}
