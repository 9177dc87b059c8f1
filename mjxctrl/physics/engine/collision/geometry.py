"""What a collider takes and gives. Each array's first axis runs over the pairs it is given."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from mjxctrl.physics.engine.collision.hulls import Hulls
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import concatenate
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize


class Geom(NamedTuple):
    kind: Array  # MuJoCo's geom type.
    kinds: frozenset[int]  # All that `kind` may be.
    pos: Array
    mat: Array
    size: Array
    rbound: Array
    hulls: Hulls = None  # type: ignore[assignment]

    @property
    def axis(self) -> Array:
        return vec.column(self.mat, 2)


class Point(NamedTuple):
    """One possible contact of each pair."""

    dist: Array  # Negative in penetration; infinite where the pair has no such point.
    pos: Array  # Midway between the surfaces.
    normal: Array  # From the first geom to the second.
    tangent: Array = 0 * vec.X  # Orients the friction pyramid; zero leaves it to the default.
    origin: Array | None = None  # Which point of which candidate, if it must be found again.

    def only_if(self, exists: Array | bool) -> "Point":
        return self._replace(dist=jnp.where(exists, self.dist, jnp.inf))

    def unless(self, condition: Array, other: "Point") -> "Point":
        vectors = (vec.choose(condition, a, b) for a, b in zip(other[1:4], self[1:4], strict=True))
        return Point(jnp.where(condition, other.dist, self.dist), *vectors)


Collider = Callable[[Geom, Geom, Array], Sequence[Point]]
"""Takes the two geoms and their margin, beyond which a contact need not be accurate."""


def contact_frame(normal: Array, hint: Array) -> Array:
    """C's mju_makeFrame: the first tangent is as near to `hint`, or to a world axis, as can be."""
    default = vec.choose(jnp.abs(normal[:, 1]) < 0.5, vec.Y, vec.Z)
    hint = vec.choose(vec.dot(hint, hint) < 0.25, default, hint)
    second = materialize(vec.cross(normal, hint))
    spare = vec.cross(normal, vec.choose(jnp.abs(normal[:, 0]) < 0.9, vec.X, vec.Y))
    second = materialize(vec.unit(vec.choose(vec.dot(second, second) < 1e-20, spare, second)))
    return concatenate([x[:, None] for x in (normal, vec.cross(second, normal), second)], 1)
