"""Stands in for `dm_control.utils.transformations`.

A quaternion is (..., 4) with the scalar first. An `ordering` such as "XYZ" gives the axes of three
Euler angles, each of which turns about an axis of the frame that the earlier ones have turned.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from mjxctrl.errors import UsageError

__all__ = [
    "axisangle_to_quat",
    "euler_to_quat",
    "euler_to_rmat",
    "mat_to_quat",
    "quat_conj",
    "quat_diff",
    "quat_dist",
    "quat_inv",
    "quat_log",
    "quat_mul",
    "quat_rotate",
    "quat_to_axisangle",
    "quat_to_euler",
    "quat_to_mat",
    "rmat_to_euler",
    "rotation_matrix_2d",
    "rotation_x_axis",
    "rotation_y_axis",
    "rotation_z_axis",
]


def quat_conj(quat: ArrayLike) -> np.ndarray:
    return np.multiply(quat, [1.0, -1, -1, -1])


def quat_inv(quat: ArrayLike) -> np.ndarray:
    return quat_conj(quat) / np.square(quat).sum(-1, keepdims=True)


def quat_mul(quat1: ArrayLike, quat2: ArrayLike) -> np.ndarray:
    """The rotation `quat2` and then `quat1`."""
    (a, u), (b, v) = _parts(quat1), _parts(quat2)
    return np.concatenate([a * b - np.vecdot(u, v)[..., None], a * v + b * u + np.cross(u, v)], -1)


def quat_diff(source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """The rotation, in the frame of `source`, that leads to `target`."""
    return quat_mul(quat_conj(source), target)


def quat_log(quat: ArrayLike, tol: float = 1e-10) -> np.ndarray:
    """A vector part that is shorter than `tol` has no direction, and gives none."""
    scalar, vector = _parts(quat)
    length = _length(vector)
    turn = vector / np.maximum(length, tol) * np.arctan2(length, scalar)
    return np.concatenate([np.log(_length(quat)), turn], -1)


def quat_dist(source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Along the unit sphere, (..., 1), which is half the angle between the rotations."""
    scalar, vector = _parts(quat_mul(source, quat_inv(target)))
    return np.arctan2(_length(vector), scalar)


def quat_rotate(quat: ArrayLike, vec: ArrayLike) -> np.ndarray:
    pure = np.insert(np.asarray(vec, float), 0, 0, axis=-1)
    return quat_mul(quat, quat_mul(pure, quat_conj(quat)))[..., 1:]


def quat_to_axisangle(quat: ArrayLike) -> np.ndarray:
    """The axis times the angle, the short way round."""
    return _rotation(quat).as_rotvec()


def axisangle_to_quat(axisangle: ArrayLike, tol: float = 0.0) -> np.ndarray:
    """An angle of at most `tol` counts as none."""
    turn = np.where(_length(axisangle) > tol, axisangle, 0.0)
    return Rotation.from_rotvec(turn).as_quat(scalar_first=True)


def quat_to_mat(quat: ArrayLike) -> np.ndarray:
    """Homogeneous, (4, 4)."""
    return _homogeneous(_rotation(quat).as_matrix())


def mat_to_quat(mat: ArrayLike) -> np.ndarray:
    """From (3, 3) or (4, 4). Of the two quaternions, it gives the one that dm_control does."""
    matrix = np.asarray(mat, float)[..., :3, :3]
    quat = Rotation.from_matrix(matrix).as_quat(scalar_first=True)
    diagonal = np.linalg.diagonal(matrix)
    positive = np.where(diagonal.sum(-1) > 0, 0, 1 + diagonal.argmax(-1))
    return quat * np.sign(np.take_along_axis(quat, positive[..., None], -1))


def euler_to_rmat(euler_vec: ArrayLike, ordering: str = "ZXZ", full: bool = False) -> np.ndarray:
    """With `full` it is homogeneous, (4, 4)."""
    angles = np.moveaxis(np.asarray(euler_vec, float), -1, 0)
    first, second, third = (_about(*x, full) for x in zip(_axes(ordering), angles, strict=True))
    return first @ second @ third


def euler_to_quat(euler_vec: ArrayLike, ordering: str = "XYZ") -> np.ndarray:
    return mat_to_quat(euler_to_rmat(euler_vec, ordering))


def rmat_to_euler(rmat: ArrayLike, ordering: str = "ZXZ") -> np.ndarray:
    """In gimbal lock, SciPy warns, and the first angle is 0."""
    rotation = Rotation.from_matrix(np.asarray(rmat, float)[..., :3, :3])
    return np.flip(rotation.as_euler(_axes(ordering)[::-1].lower()), -1).copy()


def quat_to_euler(quat: ArrayLike, ordering: str = "XYZ") -> np.ndarray:
    return rmat_to_euler(quat_to_mat(quat), ordering)


def rotation_x_axis(theta: ArrayLike, full: bool = False) -> np.ndarray:
    return _about("X", theta, full)


def rotation_y_axis(theta: ArrayLike, full: bool = False) -> np.ndarray:
    return _about("Y", theta, full)


def rotation_z_axis(theta: ArrayLike, full: bool = False) -> np.ndarray:
    return _about("Z", theta, full)


def rotation_matrix_2d(theta: float) -> np.ndarray:
    return _about("Z", theta, False)[:2, :2]


def _about(axis: str, angle: ArrayLike, full: bool) -> np.ndarray:
    turn = np.multiply.outer(np.squeeze(angle), np.eye(3)["XYZ".index(axis)])
    matrix = Rotation.from_rotvec(turn).as_matrix()
    return _homogeneous(matrix) if full else matrix


def _axes(ordering: str) -> str:
    if len(ordering) != 3 or set(ordering.upper()) - set("XYZ"):
        raise UsageError(f'ordering must be three of X, Y and Z, such as "ZYX"; got {ordering!r}.')
    return ordering.upper()


def _homogeneous(matrix: np.ndarray) -> np.ndarray:
    full = np.tile(np.eye(4), (*matrix.shape[:-2], 1, 1))
    full[..., :3, :3] = matrix
    return full


def _rotation(quat: ArrayLike) -> Rotation:
    """A quaternion of zeros is no rotation."""
    return Rotation.from_quat(np.where(_length(quat) > 0, quat, [1.0, 0, 0, 0]), scalar_first=True)


def _parts(quat: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    values = np.asarray(quat, float)
    return values[..., :1], values[..., 1:]


def _length(vector: ArrayLike) -> np.ndarray:
    return np.linalg.norm(np.asarray(vector, float), axis=-1, keepdims=True)
