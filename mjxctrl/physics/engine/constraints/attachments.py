"""The geometry of connects and welds, which tie a point or a frame of one body to another's."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import quaternions
from mjxctrl.physics.engine.math.arrays import by_kind, collapse, stack
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Vector
from mjxctrl.physics.engine.math.spatial import halves
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth import jacobians
from mjxctrl.physics.engine.smooth.dynamics import body_accelerations
from mjxctrl.physics.engine.smooth.kinematics import site_quats
from mjxctrl.physics.engine.types import Bias, Motion
from mjxctrl.physics.fields import Array

_WELD, _SITE = int(mujoco.mjtEq.mjEQ_WELD), int(mujoco.mjtObj.mjOBJ_SITE)


class End(NamedTuple):
    """One of the two frames that each of n equalities ties together."""

    body: np.ndarray
    point: Array  # (n, 3, L)
    quat: Vector


class Residual(NamedTuple):
    """Three rows for each equality: (n, 3, ...)."""

    pos: Array
    jacobian: Array
    bias: Array  # J̇ v.


def ends(m: Model, motion: Motion, ids: np.ndarray) -> tuple[End, End]:
    """A weld's first frame is where the second should be."""
    poses, lanes = motion.poses, motion.state.lanes

    def end(side: int) -> End:
        objects = (m.eq_obj1id, m.eq_obj2id)[side][ids]

        def frames(kind: int, places: np.ndarray) -> tuple[np.ndarray, Array, Array]:
            own, data = objects[places], m.eq_data[ids[places]]
            if kind == _SITE:
                quat = site_quats(m, poses, own)
                return m.site_bodyid[own], poses.site_xpos[own], quat.stack(len(own), lanes)
            # A weld lists its second body's anchor first.
            start = 3 * (side ^ (m.eq_type[ids[places]] == _WELD))
            anchor = data[np.arange(len(own))[:, None], start[:, None] + np.arange(3)]
            quat = Vector.split(poses.xquat[own])
            quat = quat if side else quaternions.multiply(quat, Vector.split(data[:, 6:10]))
            point = poses.xpos[own] + vec.apply(poses.xmat[own], anchor)
            return own, point, (quat + Vector([jnp.zeros(())] * 4)).stack(len(own), lanes)

        body, point, quat = by_kind(m.eq_objtype[ids], frames)
        return End(body, point, Vector.split(quat))

    return end(0), end(1)


def of_positions(m: Model, motion: Motion, bias: Bias, first: End, second: End) -> Residual:
    cacc, count = body_accelerations(m, bias.subspace_rate * motion.state.qvel), len(first.body)
    axes = Vector.split(np.tile(np.eye(3), (count, 1))[..., None])

    def of_end(end: End) -> Residual:
        bodies, points = end.body.repeat(3), Vector.split(jnp.repeat(end.point, 3, 0))
        rows = jacobians.at_points(m, motion, bodies, points, axes, jacobians.NOTHING)
        drift = jacobians.point_acceleration(m, motion, cacc, end.body, Vector.split(end.point))
        return Residual(
            end.point, rows.reshape(count, 3, m.nv, -1), drift.stack(count, motion.state.lanes)
        )

    return Residual(*(a - b for a, b in zip(of_end(first), of_end(second), strict=True)))


def of_rotations(
    m: Model, motion: Motion, bias: Bias, ids: np.ndarray, first: End, second: End
) -> Residual:
    """The residual is the axis of q₂* q₁, times the sine of half the angle and `torquescale`."""
    count, lanes, scale = len(ids), motion.state.lanes, m.eq_data[ids, 10]
    cacc = body_accelerations(m, bias.subspace_rate * motion.state.qvel)
    spins, rates = (
        [_pure(halves(x[end.body])[0]) for end in (first, second)]
        for x in (motion.velocities.of_body, cacc)
    )
    relative = spins[0] - spins[1]
    turning = quaternions.multiply(relative, spins[0]) - quaternions.multiply(spins[1], relative)
    drift = _between(first, (rates[0] - rates[1] + turning * 0.5) * 0.5, second)
    pos = _between(first, Vector([np.ones((count, 1)), ZERO, ZERO, ZERO]), second)

    torques = Vector.split(collapse(unit_torques(m, ids, first, second)))
    rows = [
        jacobians.at_points(
            m, motion, x.body.repeat(3), jacobians.NOTHING, jacobians.NOTHING, torques
        )
        for x in (first, second)
    ]
    jacobian = (rows[0] - rows[1]).reshape(count, 3, m.nv, -1)
    return Residual(
        (pos * scale).stack(count, lanes), jacobian, (drift * scale).stack(count, lanes)
    )


def unit_torques(m: Model, ids: np.ndarray, first: End, second: End) -> Array:
    """(n, rows, 3, L): the torque on the first body from a unit force of each row of rotation."""
    axes = (Vector.split(np.ones((len(ids), 1, 1)) * axis[:, None]) for axis in np.eye(3))
    columns = [vec.vector(_between(first, _pure(axis), second)) for axis in axes]
    return stack(columns, 2) * m.eq_data[ids, 10, None, None] / 2


def _between(first: End, middle: Vector, second: End) -> Vector:
    """The vector part of q₂* `middle` q₁."""
    left = quaternions.multiply(quaternions.conjugate(second.quat), middle)
    return Vector(quaternions.multiply(left, first.quat).components[1:])


def _pure(vector: Vector) -> Vector:
    return Vector([ZERO, *vector])
