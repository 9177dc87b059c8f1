"""Groups the pairs by collider. A group has candidates: its pairs, or their terrain triangles."""

import dataclasses
from typing import NamedTuple

import mujoco
import numpy as np

from mjxctrl.physics.engine.collision.clusters import Blocks, find_blocks
from mjxctrl.physics.engine.collision.colliders import (
    box_box,
    capsule_box,
    capsules,
    gjk,
    manifold,
    planes,
)
from mjxctrl.physics.engine.collision.colliders.libccd import Libccd, uses_libccd
from mjxctrl.physics.engine.collision.geometry import Collider
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.model.shapes import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    HFIELD,
    MESH,
    PLANE,
    SPHERE,
)


class Method(NamedTuple):
    collider: Collider
    points: int  # The most that one pair makes.
    always_up_to: int = 0  # So few pairs cost less to test than to cull.
    is_uniform: bool = False  # All lanes test the same pair, and so read the same vertices.


_ONE_POINT, _PATCH = Method(gjk.convex_convex, 1), Method(manifold.convex_convex, 4)
_AGAINST_PLANE = {
    SPHERE: Method(capsules.plane_capsule, 2, 24),
    CAPSULE: Method(capsules.plane_capsule, 2, 24),
    ELLIPSOID: Method(planes.plane_ellipsoid, 1, 48),
    CYLINDER: Method(planes.plane_cylinder, 4, 4),
    BOX: Method(planes.plane_box, 4, 4),
    MESH: Method(planes.plane_mesh, 4, is_uniform=True),
}


@dataclasses.dataclass(frozen=True)
class PairGroup:
    pairs: np.ndarray  # Indices into all the pairs.
    first: np.ndarray
    second: np.ndarray
    method: Method | None  # None if `first` is a heightfield, which is then always the same.
    blocks: Blocks | None
    loose: np.ndarray  # The places of the pairs that are in no block.

    @property
    def most_points(self) -> int:
        return len(self.pairs) * (self.method.points if self.method else mujoco.mjMAXCONPAIR)

    def without_patches(self) -> "PairGroup":
        """It touches just where this does, with fewer points, and compiles much sooner."""
        return dataclasses.replace(self, method=_ONE_POINT) if self.method is _PATCH else self


def group_pairs(model: mujoco.MjModel, pairs: Pairs) -> list[PairGroup]:
    members: dict[Method | int, list[int]] = {}
    for pair, (first, second) in enumerate(zip(pairs.first.tolist(), pairs.second, strict=True)):
        kinds = model.geom_type[first], model.geom_type[second]
        members.setdefault(first if kinds[0] == HFIELD else _method(model, *kinds), []).append(pair)
    if _ONE_POINT in members and _PATCH in members:  # So that the search is compiled once.
        members[_PATCH] = sorted(members[_PATCH] + members.pop(_ONE_POINT))
    is_bounded = ~np.isin(model.geom_type[pairs.first], [PLANE, HFIELD]) & (pairs.explicit < 0)
    groups = []
    for key, x in members.items():
        method, first, second = (
            key if isinstance(key, Method) else None,
            pairs.first[x],
            pairs.second[x],
        )
        by_lane = not (method and method.is_uniform)
        blocks, loose = find_blocks(model, first, second, is_bounded[x] & by_lane)
        own = np.array(x, np.int32)
        groups.append(PairGroup(own, first, second, method, blocks, loose.astype(np.int32)))
    return groups


def _method(model: mujoco.MjModel, first: int, second: int) -> Method:
    if first == PLANE:
        return _AGAINST_PLANE[second]
    if first in (SPHERE, CAPSULE) and second in (SPHERE, CAPSULE):
        return Method(capsules.capsule_capsule, 2, 4)
    if first in (SPHERE, CAPSULE) and second == BOX:
        return Method(capsule_box.capsule_box, 2)
    if first == second == BOX:
        return Method(box_box.box_box, 8)
    has_own = ELLIPSOID in (first, second) or (first, second) == (SPHERE, CYLINDER)
    if uses_libccd(model) and not has_own:
        collider = Libccd.of(model)
        return Method(collider, collider.points, is_uniform=second == MESH)
    is_single = model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_MULTICCD)
    return _ONE_POINT if is_single or {first, second} & {SPHERE, ELLIPSOID} else _PATCH
