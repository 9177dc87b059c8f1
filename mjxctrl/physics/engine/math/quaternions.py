"""Quaternions (w, x, y, z), as sparse vectors."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import sqrt
from mjxctrl.physics.engine.math.dense_vectors import TINY
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Matrix, Vector, cross, dot
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize


def normalize(quat: Vector) -> Vector:
    """A quaternion of no length is no rotation."""
    length = sqrt(dot(quat, quat))
    w, *axis = quat * jnp.where(length < TINY, 0, 1 / jnp.maximum(length, TINY))
    return Vector([jnp.where(length < TINY, 1, w), *axis])


def from_axis_angle(axis: Vector, angle: Array) -> Vector:
    cosine, sine = materialize((jnp.cos(angle / 2), jnp.sin(angle / 2)))
    return Vector([cosine, *axis * sine])


def to_rotation_vector(quat: Vector) -> Vector:
    """The axis times the angle, which is at most π."""
    w, axis = _scalar_and_axis(quat)
    w, squared = w + jnp.zeros(()), dot(axis, axis) + jnp.zeros(())
    sine = jnp.sqrt(jnp.maximum(squared, TINY**2))
    return axis * (jnp.where(w < 0, -2, 2) * jnp.arctan2(sine, jnp.abs(w)) / sine)


def conjugate(quat: Vector) -> Vector:
    w, axis = _scalar_and_axis(quat)
    return Vector([w, *axis * -1])


def difference(p: Vector, q: Vector) -> Vector:
    """The rotation vector that takes `q` to `p`, in `q`'s frame: C's mju_subQuat."""
    return to_rotation_vector(multiply(conjugate(q), p))


def multiply(p: Vector, q: Vector) -> Vector:
    (a, u), (b, v) = _scalar_and_axis(p), _scalar_and_axis(q)
    return Vector([a * b - dot(u, v), *v * a + u * b + cross(u, v)])


def rotate(quat: Vector, v: Vector) -> Vector:
    w, axis = _scalar_and_axis(quat)
    t = cross(axis, v) * 2
    return v + t * w + cross(axis, t)


def to_matrix(quat: Vector) -> Matrix:
    w, x, y, z = quat
    one = np.ones((max(len(c) for c in quat if c is not ZERO), 1))
    return (
        Vector([one - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)]),
        Vector([2 * (x * y + w * z), one - 2 * (x * x + z * z), 2 * (y * z - w * x)]),
        Vector([2 * (x * z - w * y), 2 * (y * z + w * x), one - 2 * (x * x + y * y)]),
    )


def _scalar_and_axis(quat: Vector) -> tuple[Array, Vector]:
    w, *axis = quat
    return w, Vector(axis)
