"""What a collider takes and gives. Each array's first axis runs over the pairs it is given."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.lanes import Array


class Geom(NamedTuple):
    kind: Array  # MuJoCo's geom type.
    pos: Array
    mat: Array
    size: Array

    @property
    def axis(self) -> Array:
        return vec.column(self.mat, 2)


class Point(NamedTuple):
    """One possible contact of each pair."""

    dist: Array  # Negative in penetration; infinite where the pair has no such point.
    pos: Array  # Midway between the surfaces.
    normal: Array  # From the first geom to the second.
    tangent: Array = 0 * vec.X  # Orients the friction pyramid; zero leaves it to the default.


Collider = Callable[[Geom, Geom], Sequence[Point]]
