"""Sensors of accelerations and forces. Each gives (sensors, dim, L) for the ids of the sensors."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import stack, total
from mjxctrl.physics.engine.math.sparse_vectors import Vector, cross
from mjxctrl.physics.engine.math.spatial import force_at, halves, linear_at
from mjxctrl.physics.engine.math.tree_sums import over_subtrees
from mjxctrl.physics.engine.mjx_stages import run_mjx
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.sensors.touch import touch
from mjxctrl.physics.engine.smooth.dynamics import body_accelerations, body_forces, origins
from mjxctrl.physics.engine.types import ContactForces, Contacts, Dynamics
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
    state, poses, velocities, _ = source.now.motion
    offset, velocity = Vector.split(points) - origins(m, poses, bodies), velocities.of_body[bodies]
    centripetal = cross(halves(velocity)[0], linear_at(offset, velocity))
    return (linear_at(offset, source.cacc[bodies]) + centripetal).stack(len(bodies), state.lanes)


def _force(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return _load_from_parent(m, source, m.sensor_objid[ids])[1]


def _torque(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return _load_from_parent(m, source, m.sensor_objid[ids])[0]


def _load_from_parent(m: Model, source: Accelerated, sites: np.ndarray) -> list[Array]:
    """The torque and the force that each site's body gets from its parent, in the site's frame."""
    now, (state, poses, velocities, _) = source.now, source.now.motion
    bodies, where = m.site_bodyid[sites], poses.site_xpos[sites]
    needed = body_forces(m, state, poses, velocities, now.inertia, source.cacc)
    angular, linear = halves(over_subtrees(m, needed)[bodies])
    about_site = force_at(origins(m, poses, bodies) - Vector.split(where), linear, angular)
    torque, force = (x.stack(len(sites), state.lanes) for x in halves(about_site))
    if now.contacts and now.solution.contacts:
        from_contacts = _contact_load(m, now.contacts, now.solution.contacts, bodies, where)
        torque, force = torque - from_contacts[0], force - from_contacts[1]
    return [vec.unapply(poses.site_xmat[sites], x) for x in (torque, force)]


def _contact_load(
    m: Model, contacts: Contacts, forces: ContactForces, bodies: np.ndarray, where: Array
) -> list[Array]:
    """The torque about `where`, and the force, that contacts exert on each body's subtree."""
    local = jnp.pad(forces.force, ((0, 0), (0, 6 - forces.force.shape[1]), (0, 0)))
    force, torque = materialize(
        [vec.unapply(contacts.frame, x) for x in (local[:, :3], local[:, 3:])]
    )
    start = bodies[:, None, None]  # Bodies are numbered depth first, so a subtree is a range.
    end = start + m.tree.subtree[bodies].sum(1)[:, None, None]
    first, second = ((start <= x) & (x < end) for x in (forces.first_body, forces.second_body))
    sign = jnp.asarray(second, float) - jnp.asarray(first, float)
    moment = torque + vec.cross(contacts.pos - where[:, None], force)
    return [total(materialize(vec.scale(x, sign)), 1) for x in (moment, force)]


def _touch(m: Model, source: Accelerated, ids: np.ndarray) -> Array:
    return touch(m, source.now, m.sensor_objid[ids])[:, None]


SENSORS: dict[int, Callable[[Model, Accelerated, np.ndarray], Array]] = {
    int(_SENSOR.mjSENS_ACCELEROMETER): _accelerometer,
    int(_SENSOR.mjSENS_FRAMELINACC): _frame_linear,
    int(_SENSOR.mjSENS_FRAMEANGACC): _frame_angular,
    int(_SENSOR.mjSENS_FORCE): _force,
    int(_SENSOR.mjSENS_TORQUE): _torque,
    int(_SENSOR.mjSENS_TOUCH): _touch,
}
