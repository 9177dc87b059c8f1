"""Sensors. Those that need the contacts or a pass over the tree are ours, and the rest MJX's."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import tree_sums
from mjxctrl.physics.engine.math.sparse_vectors import Vector, cross
from mjxctrl.physics.engine.sensors import rangefinders
from mjxctrl.physics.engine.smooth import dynamics, forces
from mjxctrl.physics.engine.smooth.kinematics import subtree_mean
from mjxctrl.physics.engine.types import Array, Data, Model, run_mjx, total
from mjxctrl.physics.transforms.fusion import materialize

_SENSOR, _STAGE, _OBJ = mujoco.mjtSensor, mujoco.mjtStage, mujoco.mjtObj


def sense_state(m: Model, d: Data) -> None:
    """The sensors of positions and velocities."""
    watched = np.append(m.sensor_objtype, m.sensor_reftype)
    if int(_OBJ.mjOBJ_CAMERA) in watched:
        run_mjx(m, d, mjx.camlight, "cam_xpos", "cam_xmat")
    if int(_OBJ.mjOBJ_ACTUATOR) in watched:
        forces.transmission(m, d)
    _sense(m, d, _STAGE.mjSTAGE_POS, mjx.sensor_pos)
    _sense(m, d, _STAGE.mjSTAGE_VEL, mjx.sensor_vel)


def sense_forces(m: Model, d: Data) -> None:
    """The sensors of accelerations and forces."""
    _sense(m, d, _STAGE.mjSTAGE_ACC, mjx.sensor_acc)


def _sense(m: Model, d: Data, stage: int, stock: Callable[[mjx.Model, mjx.Data], mjx.Data]) -> None:
    if m.disables("SENSOR"):
        return
    due, ours = m.sensor_needstage == int(stage), np.isin(m.sensor_type, list(OURS))
    if (due & ~ours).any():
        needstage = np.where(ours, int(_STAGE.mjSTAGE_NONE), m.sensor_needstage)
        run_mjx(
            m, d, lambda x, data: stock(x.replace(sensor_needstage=needstage), data), "sensordata"
        )
    for kind in np.unique(m.sensor_type[due & ours]).tolist():
        (ids,) = np.nonzero(m.sensor_type == kind)
        values = OURS[kind](m, d, m.sensor_objid[ids])  # (sensors, dim, L)
        cutoff = jnp.where(m.sensor_cutoff[ids] > 0, m.sensor_cutoff[ids], jnp.inf)[:, None]
        place = m.sensor_adr[ids, None] + np.arange(values.shape[1])
        d.sensordata = d.sensordata.at[place].set(jnp.clip(values, -cutoff, cutoff))


def _origins(m: Model, d: Data, bodies: np.ndarray | slice = slice(None)) -> Array:
    return d.subtree_com[m.body_rootid[bodies]]


def _subtree_velocity(m: Model, d: Data, bodies: np.ndarray) -> Array:
    spin, sweep = dynamics.halves(d.body_motion)
    velocity = sweep + cross(spin, d.frames.xipos - dynamics.origins(m, d))
    return subtree_mean(m, velocity)[bodies].stack(len(bodies), len(d.time))


def _subtree_angular_momentum(m: Model, d: Data, bodies: np.ndarray) -> Array:
    velocity = vec.linear_at(d.xipos - _origins(m, d), d.cvel)
    own = vec.apply(d.ximat, m.body_inertia * vec.unapply(d.ximat, d.cvel[:, :3]))
    orbital = vec.cross(d.xipos - d.subtree_com[bodies, None], vec.scale(velocity, m.body_mass))
    return total(materialize((own + orbital) * m.tree.subtree[bodies, :, None, None]), 1)


def _body_accelerations(m: Model, d: Data) -> Vector:
    if not hasattr(d, "body_acceleration"):  # Three kinds of sensor share it.
        by_dof = d.dof_drift * d.qvel + d.dof_motion * d.qacc
        d.body_acceleration = dynamics.accelerations(m, d, by_dof)
    return d.body_acceleration


def _accelerometer(m: Model, d: Data, sites: np.ndarray) -> Array:
    body = m.site_bodyid[sites]
    offset, motion = d.site_xpos[sites] - _origins(m, d, body), d.cvel[body]
    centripetal = vec.cross(motion[:, :3], vec.linear_at(offset, motion))
    of_body = _body_accelerations(m, d)[body].stack(len(body), len(d.time))
    acceleration = vec.linear_at(offset, of_body) + centripetal
    return vec.unapply(d.site_xmat[sites], acceleration)


def _load_from_parent(m: Model, d: Data, sites: np.ndarray) -> tuple[Array, Array]:
    """The torque about each site, and the force, that its body's parent exerts on it."""
    body, where = m.site_bodyid[sites], d.site_xpos[sites]
    inside = m.tree.subtree[body]
    needed = tree_sums.over_subtrees(m, dynamics.body_forces(m, d, _body_accelerations(m, d)))
    torque, force = vec.halves(needed[body].stack(len(body), len(d.time)))
    load = vec.wrench_at(_origins(m, d, body) - where, force, torque)
    if d.contacts is not None:
        contacts, local = d.contacts, d.contact_force
        local = jnp.pad(local, ((0, 0), (0, 6 - local.shape[1]), (0, 0)))
        push, twist = materialize([vec.unapply(contacts.frame, x) for x in vec.halves(local)])
        end = (body + inside.sum(1))[:, None, None]  # Bodies are numbered depth first.
        first, second = ((body[:, None, None] <= x) & (x < end) for x in d.contact_bodies)
        sign = jnp.asarray(second, float) - jnp.asarray(first, float)
        wrenches = vec.wrench_at(contacts.pos - where[:, None], push[None], twist[None])
        load -= total(materialize(vec.scale(wrenches, sign)), 1)
    return vec.halves(load)


def _force(m: Model, d: Data, sites: np.ndarray) -> Array:
    return vec.unapply(d.site_xmat[sites], _load_from_parent(m, d, sites)[1])


def _torque(m: Model, d: Data, sites: np.ndarray) -> Array:
    return vec.unapply(d.site_xmat[sites], _load_from_parent(m, d, sites)[0])


def _touch(m: Model, d: Data, sites: np.ndarray) -> Array:
    """The normal forces of the body's contacts whose outward ray starts in or meets the site."""
    readings = jnp.zeros((len(sites), 1, d.qpos.shape[-1]))
    if d.contacts is None:
        return readings
    for kind in np.unique(m.site_type[sites]).tolist():
        alike = m.site_type[sites] == kind
        readings = readings.at[alike, 0].set(_touch_of_one_shape(m, d, sites[alike], kind))
    return readings


def _touch_of_one_shape(m: Model, d: Data, sites: np.ndarray, kind: int) -> Array:
    contacts = d.contacts
    first, second = (jnp.broadcast_to(x, contacts.dist.shape) for x in d.contact_bodies)
    body, pos, mat = m.site_bodyid[sites, None], d.site_xpos[sites], d.site_xmat[sites]

    def add_slot(k: Array, sums: Array) -> Array:
        outward = vec.scale(contacts.frame[k, 0], jnp.where(body == second[k], -1, 1))
        ray = materialize((vec.unapply(mat, contacts.pos[k] - pos), vec.unapply(mat, outward)))
        meets = rays.distance(kind, m.site_size[sites], *ray) < jnp.inf
        felt = meets & ((body == first[k]) | (body == second[k]))
        return sums + jnp.where(felt, jnp.maximum(d.contact_force[k, 0], 0), 0)

    return jax.lax.fori_loop(0, contacts.used, add_slot, jnp.zeros_like(pos[:, 0]))


OURS: dict[int, Callable[[Model, Data, np.ndarray], Array]] = {
    int(_SENSOR.mjSENS_SUBTREELINVEL): _subtree_velocity,
    int(_SENSOR.mjSENS_SUBTREEANGMOM): _subtree_angular_momentum,
    int(_SENSOR.mjSENS_ACCELEROMETER): _accelerometer,
    int(_SENSOR.mjSENS_FORCE): _force,
    int(_SENSOR.mjSENS_TORQUE): _torque,
    int(_SENSOR.mjSENS_TOUCH): _touch,
    int(_SENSOR.mjSENS_RANGEFINDER): rangefinders.measure,
}
