"""Featherstone's spatial algebra, on sparse vectors. The angular part is first, as in MuJoCo."""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Matrix, Vector, apply, cross, dot
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

_UPPER = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


def spatial(angular: Vector, linear: Vector) -> Vector:
    return Vector([*angular, *linear])


def halves(v: Vector) -> tuple[Vector, Vector]:
    return Vector(v.components[:3]), Vector(v.components[3:])


def cross_motion(velocity: Vector, motion: Vector) -> Vector:
    (w, v), (angular, linear) = halves(velocity), halves(motion)
    return spatial(cross(w, angular), cross(w, linear) + cross(v, angular))


def cross_force(velocity: Vector, force: Vector) -> Vector:
    (w, v), (angular, linear) = halves(velocity), halves(force)
    return spatial(cross(w, angular) + cross(v, linear), cross(w, linear))


def linear_at(offset: Vector, motion: Vector) -> Vector:
    """The linear part of a spatial motion, at `offset` from its origin."""
    angular, linear = halves(motion)
    return linear + cross(angular, offset)


def force_at(offset: Vector, force: Vector, torque: Vector) -> Vector:
    """The spatial force of a `force` and a `torque` that act at `offset` from the origin."""
    return spatial(torque + cross(offset, force), force)


class SpatialInertia(NamedTuple):
    tensor: Vector  # The entries at `_UPPER`.
    first_moment: Vector  # The mass times its offset.
    mass: Array

    @classmethod
    def of(
        cls, mass: Array, moments: Vector, axes: Matrix, rotation: Matrix, offset: Vector
    ) -> SpatialInertia:
        """Of bodies with these principal `moments` and `axes`, so rotated and at this `offset`."""
        own = materialize(
            Vector(dot(map(operator.mul, axes[i], moments), axes[j]) for i, j in _UPPER)
        )
        r, squared = offset.components, dot(offset, offset)
        tensor = Vector(
            dot(rotation[i], apply(_full(own), rotation[j]))
            + mass * ((squared if i == j else ZERO) - r[i] * r[j])
            for i, j in _UPPER
        )
        return cls(tensor, offset * mass, mass)

    def take(self, bodies: np.ndarray) -> SpatialInertia:
        return SpatialInertia(self.tensor[bodies], self.first_moment[bodies], self.mass[bodies])

    def multiply(self, motion: Vector) -> Vector:
        angular, linear = halves(motion)
        return spatial(
            apply(_full(self.tensor), angular) + cross(self.first_moment, linear),
            linear * self.mass + cross(angular, self.first_moment),
        )


def _full(tensor: Vector) -> Matrix:
    xx, yy, zz, xy, xz, yz = tensor
    return Vector([xx, xy, xz]), Vector([xy, yy, yz]), Vector([xz, yz, zz])
