"""Sensors of accelerations and forces. Each gives (sensors, dim, L) for the ids of the sensors."""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import stack
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.engine.math.spatial import force_at, halves
from mjxctrl.physics.engine.math.tree_sums import over_subtrees
from mjxctrl.physics.engine.mjx_stages import run_mjx
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.sensors import loads
from mjxctrl.physics.engine.sensors.touch import touch
from mjxctrl.physics.engine.smooth import actuation
from mjxctrl.physics.engine.smooth.dynamics import body_accelerations, body_forces, origins
from mjxctrl.physics.engine.smooth.jacobians import point_acceleration
from mjxctrl.physics.engine.types import Dynamics
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

_SENSOR, _OBJ = mujoco.mjtSensor, mujoco.mjtObj


class Accelerated(NamedTuple):
    now: Dynamics
    cacc: Vector  # Each body's spatial acceleration.


def accelerate(m: Model, now: Dynamics) -> Accelerated:
    state, _, velocities, _ = now.motion
    by_dof = now.bias.subspace_rate * state.qvel + velocities.motion_subspace * now.solution.qacc
    return Accelerated(now, body_accelerations(m, by_dof))


def _accelerometer(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    poses, sites = source.now.motion.poses, m.sensor_objid[ids]
    in_world = _of_points(m, source, m.site_bodyid[sites], poses.site_xpos[sites])
    return vec.unapply(poses.site_xmat[sites], in_world)


def _frame_linear(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    poses = source.now.motion.poses
    origins_by_kind = {
        int(_OBJ.mjOBJ_BODY): poses.xipos,
        int(_OBJ.mjOBJ_XBODY): poses.xpos,
        int(_OBJ.mjOBJ_GEOM): poses.geom_xpos,
        int(_OBJ.mjOBJ_SITE): poses.site_xpos,
    }
    if int(_OBJ.mjOBJ_CAMERA) in m.sensor_objtype[ids]:
        (cameras,) = run_mjx(m, mjx.camlight, (source.now.motion,), "cam_xpos")
        origins_by_kind[int(_OBJ.mjOBJ_CAMERA)] = cameras
    points = stack(origins_by_kind[m.sensor_objtype[i]][m.sensor_objid[i]] for i in ids)
    return _of_points(m, source, _frame_bodies(m, ids), points)


def _frame_angular(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    angular, _ = halves(source.cacc[_frame_bodies(m, ids)])
    return angular.stack(len(ids), source.now.motion.state.lanes)


def _frame_bodies(m: Model, ids: np.ndarray) -> np.ndarray:
    """The body in which each sensor's frame is fixed."""
    by_kind = {
        int(_OBJ.mjOBJ_GEOM): m.geom_bodyid,
        int(_OBJ.mjOBJ_SITE): m.site_bodyid,
        int(_OBJ.mjOBJ_CAMERA): m.compiled.cam_bodyid,
    }
    itself = np.arange(m.nbody)
    return np.array([by_kind.get(m.sensor_objtype[i], itself)[m.sensor_objid[i]] for i in ids])


def _of_points(m: Model, source: Accelerated, bodies: np.ndarray, points: Array) -> Array:
    """The acceleration, less gravity's, of points that are fixed in these bodies."""
    motion = source.now.motion
    acceleration = point_acceleration(m, motion, source.cacc, bodies, Vector.split(points))
    return acceleration.stack(len(bodies), motion.state.lanes)


def _force(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return _load_from_parent(m, source, m.sensor_objid[ids])[1]


def _torque(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return _load_from_parent(m, source, m.sensor_objid[ids])[0]


def _load_from_parent(m: Model, source: Accelerated, sites: np.ndarray) -> list[Array]:
    """The torque and the force that each site's body gets from its parent, in the site's frame."""
    now, (state, poses, velocities, _) = source.now, source.now.motion
    bodies, where = m.site_bodyid[sites], poses.site_xpos[sites]
    needed = body_forces(velocities, now.inertia, source.cacc) - Vector.split(
        materialize(loads.external_forces(m, now))
    )
    angular, linear = halves(over_subtrees(m, needed)[bodies])
    about_site = force_at(origins(m, poses, bodies) - Vector.split(where), linear, angular)
    return [
        vec.unapply(poses.site_xmat[sites], x.stack(len(sites), state.lanes))
        for x in halves(about_site)
    ]


def _touch(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return touch(m, source.now, m.sensor_objid[ids])[:, None]


def _actuator_force(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return source.now.actuation.actuator_force[m.sensor_objid[ids], None]


def _joint_actuator_force(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return source.now.actuation.qfrc_actuator[m.jnt_dofadr[m.sensor_objid[ids]], None]


def _tendon_actuator_force(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return actuation.on_tendons(m, source.now.actuation.actuator_force)[m.sensor_objid[ids], None]


SENSORS: dict[int, Callable[[Model, Accelerated, np.ndarray], Array]] = {
    int(_SENSOR.mjSENS_ACCELEROMETER): _accelerometer,
    int(_SENSOR.mjSENS_FRAMELINACC): _frame_linear,
    int(_SENSOR.mjSENS_FRAMEANGACC): _frame_angular,
    int(_SENSOR.mjSENS_FORCE): _force,
    int(_SENSOR.mjSENS_TORQUE): _torque,
    int(_SENSOR.mjSENS_TOUCH): _touch,
    int(_SENSOR.mjSENS_ACTUATORFRC): _actuator_force,
    int(_SENSOR.mjSENS_JOINTACTFRC): _joint_actuator_force,
    int(_SENSOR.mjSENS_TENDONACTFRC): _tendon_actuator_force,
}
