"""C's collider without `nativeccd`. Under `multiccd` it perturbs the geoms for more points."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision.colliders import mpr
from mjxctrl.physics.engine.collision.geometry import Geom, Point, contact_frame
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import any_of, stack
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import CAPSULE, CYLINDER, SPHERE
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import put_rows, take_rows

# Radians about the first contact's two tangents, for each run.
_TILTS = 1e-3 * np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
_DISTINCT = 1e-3  # Of the smaller geom's bounding radius.


def uses_libccd(model: mujoco.MjModel) -> bool:
    return bool(model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD))


@dataclasses.dataclass(frozen=True)
class Libccd:
    tolerance: float
    iterations: int
    points: int

    @classmethod
    def of(cls, model: mujoco.MjModel) -> "Libccd":
        is_single = model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_MULTICCD)
        return cls(
            model.opt.ccd_tolerance, model.opt.ccd_iterations, 1 if is_single else len(_TILTS)
        )

    def __call__(self, a: Geom, b: Geom, margin: Array) -> list[Point]:
        origin, gap = a.pos, b.pos - a.pos
        a, b = a._replace(pos=jnp.zeros_like(gap)), b._replace(pos=gap)
        points = (
            [self._touch(a, b, margin, (a, b))] if self.points == 1 else self._perturb(a, b, margin)
        )
        return [x._replace(pos=origin + x.pos) for x in points]

    def _touch(self, a: Geom, b: Geom, margin: Array, perturbed: tuple[Geom, Geom]) -> Point:
        """C prefers the normals of round sides, as they are before that, to the portal's."""
        point = mpr.touch(*perturbed, margin, self.tolerance, self.iterations)
        sides = _side_normal(a, point.pos) - _side_normal(b, point.pos)
        return point._replace(normal=vec.unit(sides, point.normal))

    def _perturb(self, a: Geom, b: Geom, margin: Array) -> list[Point]:
        can_perturb = (a.kind != SPHERE) & (b.kind != SPHERE)
        limit = _DISTINCT * jnp.minimum(a.rbound, b.rbound)

        def run(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            """The first run is not perturbed. It is in the loop so that it is compiled once."""
            i, dist, pos, normal = carry
            frame, tilt = contact_frame(normal[0], 0 * normal[0]), take_rows(_TILTS.copy(), i)[0]
            turn, pivot = materialize((frame[:, 1] * tilt[0] + frame[:, 2] * tilt[1], pos[0]))
            new = self._touch(a, b, margin, (_turned(a, turn, pivot), _turned(b, -turn, pivot)))
            repeats = any_of((dist < jnp.inf) & (vec.norm(pos - new.pos) <= limit))
            further = jnp.where(can_perturb & (new.dist < jnp.inf) & ~repeats, dist[0], jnp.inf)
            rows = jnp.where(i == 0, new.dist, further), new.pos, new.normal
            return i + 1, *(
                put_rows(x, i, row[None]) for x, row in zip(carry[1:], rows, strict=True)
            )

        blank = jnp.zeros((self.points, *b.pos.shape))
        start: tuple[Array, ...] = jnp.int32(0), blank[:, :, 0] + jnp.inf, blank, blank + vec.Z
        _, dist, pos, normal = jax.lax.while_loop(
            lambda x: (x[0] == 0) | ((x[0] < self.points) & (x[1][0] < jnp.inf).any()), run, start
        )
        return [Point(dist[i], pos[i], normal[i]) for i in range(self.points)]


def _turned(geom: Geom, turn: Array, pivot: Array) -> Geom:
    """The geom after this small rotation about `pivot`."""
    columns = stack([*(vec.column(geom.mat, i) for i in range(3)), geom.pos - pivot])
    first_order = vec.cross(turn, columns)
    change = first_order * (1 - _TILTS.max() ** 2 / 6) + vec.cross(turn, first_order) / 2
    mat = geom.mat + jnp.moveaxis(change[:3], 0, 2)
    return geom._replace(pos=materialize(geom.pos + change[3]), mat=materialize(mat))


def _side_normal(geom: Geom, pos: Array) -> Array:
    """The outward normal at `pos` if that is by a round side of the geom, and else zero."""
    if not geom.kinds & {SPHERE, CAPSULE, CYLINDER}:
        return 0 * vec.X
    radius, half = geom.size[:, 0], jnp.where(geom.kind == SPHERE, 0, geom.size[:, 1])
    height = vec.dot(pos - geom.pos, geom.axis)
    outward = pos - geom.pos - vec.scale(geom.axis, jnp.clip(height, -half, half))
    to_end, to_wall = half - jnp.abs(height), jnp.abs(radius - vec.norm(outward))
    by_wall = (geom.kind == CYLINDER) & (to_end >= jnp.maximum(0.05 * half, to_wall / 4))
    is_round = by_wall | (geom.kind == SPHERE) | (geom.kind == CAPSULE)
    return vec.scale(outward, is_round / jnp.maximum(vec.norm(outward), vec.TINY))
