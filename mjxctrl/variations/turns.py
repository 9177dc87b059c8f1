"""Directions and rotations."""

import jax

from mjxctrl import rotations
from mjxctrl.variations.base import Context, Parameter, Variation, draw_from, frozen, require


@frozen
class UniformDirection(Variation):
    """A unit vector in three dimensions."""

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        return rotations.unit(jax.random.normal(key, (*context.by_row().shape, 3)))


@frozen
class UniformQuaternion(Variation):
    """Any rotation, each as likely."""

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        return rotations.unit(jax.random.normal(key, (*context.by_row().shape, 4)))


@frozen
class AxisAngle(Variation):
    """The quaternion of a turn by `angle`, in radians, about `axis`."""

    axis: Parameter
    angle: Parameter

    def __post_init__(self) -> None:
        require(self, "an axis (x, y, z)", lambda x: x.shape[-1:] == (3,) and x.any(-1), self.axis)

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        (axis_key, angle_key), rows = jax.random.split(key), context.by_row()
        axis = draw_from(self.axis, axis_key, context._replace(shape=(*rows.shape, 3)))
        angle = draw_from(self.angle, angle_key, rows)
        return rotations.from_vector(rotations.unit(axis) * angle[..., None])


@frozen
class Rotated(Variation):
    """The value, a quaternion or a vector, turned by `quaternion`."""

    quaternion: Parameter

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        value = context.varied(self)
        turn = draw_from(self.quaternion, key, context._replace(shape=(*value.shape[:-1], 4)))
        return (rotations.multiply if value.shape[-1] == 4 else rotations.rotate)(turn, value)
