"""Vectors, and quaternions (..., 4) with the scalar first as in MuJoCo."""

import jax
import jax.numpy as jnp
from jax.scipy.spatial.transform import Rotation
from jax.typing import ArrayLike

IDENTITY = (1.0, 0.0, 0.0, 0.0)


@jax.custom_jvp
def norm(vector: jax.Array) -> jax.Array:
    """Along the last axis. At zero, where that of `jnp.linalg.norm` is NaN, its derivative is 0."""
    return jnp.linalg.norm(vector, axis=-1)


@norm.defjvp
def _norm_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    length = norm(*primals)
    direction = primals[0] / jnp.where(length > 0, length, 1)[..., None]
    return length, (direction * tangents[0]).sum(-1)


def unit(vector: jax.Array) -> jax.Array:
    return vector / jnp.linalg.norm(vector, axis=-1, keepdims=True)


def multiply(p: jax.Array, q: jax.Array) -> jax.Array:
    """The rotation `q` and then `p`."""
    (a, u), (b, v) = ((x[..., :1], x[..., 1:]) for x in (p, q))
    scalar = a * b - (u * v).sum(-1, keepdims=True)
    return jnp.concatenate([scalar, a * v + b * u + jnp.cross(u, v)], -1)


def inverse(quat: jax.Array) -> jax.Array:
    return quat * jnp.array([1, -1, -1, -1])


def between(source: jax.Array, target: jax.Array) -> jax.Array:
    """The rotation from `source` to `target`, in the frame of `source`."""
    return multiply(inverse(source), target)


def rotate(quat: jax.Array, vector: jax.Array) -> jax.Array:
    swing = 2 * jnp.cross(quat[..., 1:], vector)
    return vector + quat[..., :1] * swing + jnp.cross(quat[..., 1:], swing)


def from_vector(turn: jax.Array) -> jax.Array:
    """From an axis times an angle in radians."""
    return _from_scipy(Rotation.from_rotvec(turn))


def to_vector(quat: jax.Array) -> jax.Array:
    """The axis times the angle, the short way round."""
    return _to_scipy(quat).as_rotvec()


def from_matrix(matrix: jax.Array) -> jax.Array:
    return _from_scipy(Rotation.from_matrix(matrix))


def to_matrix(quat: ArrayLike) -> jax.Array:
    return _to_scipy(jnp.asarray(quat)).as_matrix()


def _from_scipy(rotation: Rotation) -> jax.Array:
    return jnp.roll(rotation.as_quat(), 1, -1)


def _to_scipy(quat: jax.Array) -> Rotation:
    return Rotation.from_quat(jnp.roll(quat, -1, -1))
