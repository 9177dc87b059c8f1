"""The geometry of given candidates. It is a function of the poses, and selects nothing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import mujoco
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.physics.engine.collision.colliders import heightfields
from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.collision.groups import PairGroup
from mjxctrl.physics.engine.collision.hulls import Hulls
from mjxctrl.physics.engine.collision.terrain import Terrain
from mjxctrl.physics.engine.math.arrays import pick
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import GeomPoses
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import MESH
from mjxctrl.physics.transforms.fusion import materialize


class Gathered(NamedTuple):
    """Some of a group's candidates, (n, L), and what gives their points."""

    place: Array  # Among the group's pairs.
    first: Geom
    second: Geom
    collide: Callable[[Geom, Geom], Sequence[Point]]


def gather(m: Model, poses: GeomPoses, group: PairGroup, margin: Array, chosen: Array) -> Gathered:
    if method := group.method:
        place, margin = chosen, pick(margin, chosen)

        def collide(a: Geom, b: Geom) -> Sequence[Point]:
            return method.collider(a, b, margin)

    else:
        window = terrain_window(m, poses, group)
        place, triangle = materialize(divmod(chosen, window.triangles))
        margin, several = pick(margin, place), not m.disables(mujoco.mjtDisableBit.mjDSBL_MULTICCD)

        def collide(a: Geom, b: Geom) -> Sequence[Point]:
            return heightfields.touch(window, b, triangle, margin, several)

    first, second = (gather_geoms(m, poses, ids, place) for ids in (group.first, group.second))
    return Gathered(place, first, second, collide)


def collide(
    m: Model, poses: GeomPoses, group: PairGroup, margin: Array, chosen: Array
) -> tuple[Array, Sequence[Point]]:
    """For each `chosen` candidate, (n, L): its place in the group's pairs, and its points."""
    place, first, second, collider = gather(m, poses, group, margin, chosen)
    return place, collider(first, second)


def terrain_window(m: Model, poses: GeomPoses, group: PairGroup) -> heightfields.Window:
    if isinstance(m.geom_size, jax.Array):  # The window is sized for the compiled geoms.
        raise UsageError(
            "geom_size cannot change between episodes in a model with a heightfield on the mjx "
            'backend. Use backend="mujoco".'
        )
    geom, margins = int(group.first[0]), m.compiled.geom_margin + m.compiled.geom_gap
    reach = m.compiled.geom_rbound[group.second] + margins[group.second] + margins[geom]
    terrain = Terrain(m.compiled, m.hfield_data, geom)
    return heightfields.Window.of(
        terrain, poses.geom_xpos[geom], poses.geom_xmat[geom], reach.max()
    )


def gather_geoms(m: Model, poses: GeomPoses, ids: np.ndarray, chosen: Array) -> Geom:
    """Each lane's `chosen` ones among the geoms with these ids."""
    kinds, index = frozenset(m.geom_type[ids].tolist()), pick(ids[:, None], chosen)
    pos, mat = materialize((pick(poses.geom_xpos, index), pick(poses.geom_xmat, index)))

    def own(table: Array) -> Array:
        """A table with a row for each pair is worth having only if known, and so maybe uniform."""
        return pick(table, index) if isinstance(table, jax.Array) else pick(table[ids], chosen)

    geom = Geom(own(m.geom_type[:, None]), kinds, pos, mat, own(m.geom_size), own(m.geom_rbound))
    if MESH not in kinds:
        return geom
    mesh_ids = np.where(m.geom_type[ids] == MESH, m.geom_dataid[ids], -1)
    meshes, which = np.unique(mesh_ids, return_inverse=True)
    return geom._replace(
        hulls=Hulls(m.compiled, meshes, pick(which[:, None].astype(np.int32), chosen))
    )
