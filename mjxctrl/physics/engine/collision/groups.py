"""Groups the pairs by collider. A group has candidates: its pairs, or their terrain triangles."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.physics.engine.collision import bounding_volumes
from mjxctrl.physics.engine.collision.candidates import Candidates, Shortlist, in_unison
from mjxctrl.physics.engine.collision.clusters import Blocks, find_blocks
from mjxctrl.physics.engine.collision.colliders import (
    box_box,
    capsule_box,
    capsules,
    gjk,
    heightfields,
    planes,
)
from mjxctrl.physics.engine.collision.colliders.libccd import Legacy, is_legacy
from mjxctrl.physics.engine.collision.geometry import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    HFIELD,
    MESH,
    PLANE,
    SPHERE,
    Collider,
    Geom,
    Point,
)
from mjxctrl.physics.engine.collision.hulls import Hulls
from mjxctrl.physics.engine.collision.terrain import Terrain
from mjxctrl.physics.engine.math import bitsets
from mjxctrl.physics.engine.types import Array, Data, Model, pick
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.transforms.fusion import materialize


class _Method(NamedTuple):
    collider: Collider
    points: int  # The most that one pair makes.
    always_up_to: int = 0  # So few pairs cost less to test than to cull.
    in_unison: bool = False  # All lanes test the same pair, and so read the same vertices.


_AGAINST_PLANE = {
    SPHERE: _Method(capsules.plane_capsule, 2, 24),
    CAPSULE: _Method(capsules.plane_capsule, 2, 24),
    ELLIPSOID: _Method(planes.plane_ellipsoid, 1, 48),
    CYLINDER: _Method(planes.plane_cylinder, 4, 4),
    BOX: _Method(planes.plane_box, 4, 4),
    MESH: _Method(planes.plane_mesh, 4, in_unison=True),
}


def _method(model: mujoco.MjModel, first: int, second: int) -> _Method:
    if first == PLANE:
        return _AGAINST_PLANE[second]
    if first in (SPHERE, CAPSULE) and second in (SPHERE, CAPSULE):
        return _Method(capsules.capsule_capsule, 2, 4)
    if first in (SPHERE, CAPSULE) and second == BOX:
        return _Method(capsule_box.capsule_box, 2)
    if first == second == BOX:
        return _Method(box_box.box_box, 8)
    if (
        is_legacy(model)
        and ELLIPSOID not in (first, second)
        and (first, second) != (SPHERE, CYLINDER)
    ):
        legacy = Legacy.of(model)
        return _Method(legacy, legacy.points, in_unison=second == MESH)
    return _Method(gjk.convex_convex, 1)


@dataclasses.dataclass(frozen=True)
class Group:
    pairs: np.ndarray  # Indices into all the pairs.
    first: np.ndarray
    second: np.ndarray
    method: _Method | int  # Or the geom of the terrain.
    blocks: Blocks | None
    loose: np.ndarray  # The places of the pairs that are in no block.

    @property
    def most_points(self) -> int:
        return len(self.pairs) * (
            self.method.points if isinstance(self.method, _Method) else mujoco.mjMAXCONPAIR
        )

    def candidates(self, m: Model, d: Data, margin: Array) -> Candidates:
        if not isinstance(method := self.method, _Method):
            return self._triangles(m, d, Terrain(m, d, method), margin)

        def collide(chosen: Array) -> tuple[Array, Sequence[Point]]:
            a, b = (_geoms(m, d, ids, chosen) for ids in (self.first, self.second))
            return chosen, method.collider(a, b, pick(margin, chosen))

        count, loose = len(self.pairs), self.loose
        if count <= method.always_up_to:
            return Candidates(count, collide)
        if method.in_unison:
            is_near = bounding_volumes.box_distance(m, d, self.first, self.second) < margin
            return in_unison(count, collide, is_near)
        if not len(loose) and self.blocks:
            near = self.blocks.near(m, d)
            return Candidates(count, collide, near.shortlist, near.count)
        distance = bounding_volumes.least_distance(m, d, self.first[loose], self.second[loose])
        words = bitsets.to_words(distance < margin[loose])
        if not self.blocks:
            return Candidates(count, collide, lambda _: Shortlist(words))
        near = self.blocks.near(m, d)

        def shortlist(number: Array) -> Shortlist:
            """The loose pairs ride in the first round, so that the collider is compiled once."""
            once = Shortlist(jnp.where(number == 0, words, 0), lambda i: pick(loose[:, None], i))
            return once.followed_by(near.shortlist(number))

        return Candidates(count, collide, shortlist, jnp.maximum(near.count, 1))

    def _triangles(self, m: Model, d: Data, terrain: Terrain, margin: Array) -> Candidates:
        if "geom_size" in m.overrides:  # The window of cells is sized for the compiled geoms.
            raise UsageError(
                "geom_size cannot change between episodes in a model with a heightfield on the mjx "
                'backend. Use backend="mujoco".'
            )
        margins = m.compiled.geom_margin + m.compiled.geom_gap
        reach = m.compiled.geom_rbound[self.second] + margins[self.second] + margins[self.first]
        cells = heightfields.window(terrain, reach.max())
        everyone = _geoms(m, d, self.second, np.arange(len(self.pairs))[:, None])
        near = heightfields.may_touch(terrain, everyone, cells, margin)

        def collide(chosen: Array) -> tuple[Array, Sequence[Point]]:
            pair, triangle = materialize(divmod(chosen, near.shape[1]))
            geoms, several = _geoms(m, d, self.second, pair), not m.disables("MULTICCD")
            return pair, heightfields.touch(
                terrain, geoms, cells, triangle, pick(margin, pair), several
            )

        words = bitsets.to_words(jax.lax.collapse(near, 0, 2))
        return Candidates(len(near) * near.shape[1], collide, lambda _: Shortlist(words))


def group(model: mujoco.MjModel, pairs: Pairs) -> list[Group]:
    members: dict[_Method | int, list[int]] = {}
    for pair, (first, second) in enumerate(zip(pairs.first.tolist(), pairs.second, strict=True)):
        kinds = model.geom_type[first], model.geom_type[second]
        members.setdefault(first if kinds[0] == HFIELD else _method(model, *kinds), []).append(pair)
    is_bounded = ~np.isin(model.geom_type[pairs.first], [PLANE, HFIELD]) & (pairs.explicit < 0)
    groups = []
    for method, x in members.items():
        first, second = pairs.first[x], pairs.second[x]
        by_lane = not (isinstance(method, _Method) and method.in_unison)
        blocks, loose = find_blocks(model, first, second, is_bounded[x] & by_lane)
        own = np.array(x, np.int32)
        groups.append(Group(own, first, second, method, blocks, loose.astype(np.int32)))
    return groups


def _geoms(m: Model, d: Data, ids: np.ndarray, chosen: Array) -> Geom:
    kinds, index = frozenset(m.geom_type[ids].tolist()), pick(ids[:, None], chosen)
    pos, mat = materialize((pick(d.geom_xpos, index), pick(d.geom_xmat, index)))

    def own(name: str) -> Array:
        """A table with a row for each pair is worth having only if known, and so maybe uniform."""
        table = getattr(m, name)
        return pick(table, index) if name in m.overrides else pick(table[ids], chosen)

    geom = Geom(
        pick(m.geom_type[ids, None], chosen), kinds, pos, mat, own("geom_size"), own("geom_rbound")
    )
    if MESH not in kinds:
        return geom
    meshes, which = np.unique(
        np.where(m.geom_type[ids] == MESH, m.geom_dataid[ids], -1), return_inverse=True
    )
    return geom._replace(
        hulls=Hulls(m.compiled, meshes, pick(which[:, None].astype(np.int32), chosen))
    )
