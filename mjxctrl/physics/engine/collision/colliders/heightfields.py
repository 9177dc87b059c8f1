"""Convex geoms against a heightfield, which C treats as one prism under each triangle.

Each prism makes its own contact. A contact with a triangle's edge or corner keeps its normal only
on a ridge, where the terrain falls away on the side to which that normal leans. Elsewhere it is
turned to the triangle's normal. It is dropped if it is a graze, if it comes from below, if it then
lies beside the triangle, or if the next triangle is level with it. A geom that lies flat on a
triangle, or on one of its edges, touches it at up to four points. Of two contacts that then
coincide, the deeper stays.
"""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision.colliders import gjk, manifold, support
from mjxctrl.physics.engine.collision.geometry import Geom, Point
from mjxctrl.physics.engine.collision.polytopes import OfGeoms, Triangle
from mjxctrl.physics.engine.collision.terrain import Terrain
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import any_of, least, stack
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX, CAPSULE, CYLINDER, HFIELD, MESH
from mjxctrl.physics.transforms.fusion import materialize

# C's thresholds, found by experiment.
_RIDGE_SLOPE = 1e-5  # How steeply the next triangle must fall away for an edge to be a ridge.
_LEVEL_COSINE = 1 - 1e-5
_GRAZE = 1 / 7  # An edge contact is dropped if shallower than this much of the dip below the plane.
_SHALLOW = 1e-5  # Metres of that dip which do not count.
_ASIDE = 1e-5  # How far outside its triangle a turned contact may lie, as a share of that.
_AT_CORNER = 1 - 1e-4  # A point is at a corner if that has this much of its barycentric weight.
_COINCIDENT = 1e-3  # Of the geom's bounding radius. Contacts nearer than this are one.
_LYING_SINE = 0.0888  # A capsule this near to flat on a triangle touches it at two points.
_WITH_FACES = (CYLINDER, BOX, MESH)


class Window(NamedTuple):
    """A placed terrain, and how many of its columns and rows of cells a geom can reach over."""

    terrain: Terrain
    pos: Array
    mat: Array
    cells: tuple[int, int]

    @classmethod
    def of(cls, terrain: Terrain, pos: Array, mat: Array, bounding_radius: float) -> "Window":
        reach = np.floor(2 * bounding_radius / terrain.cell[:, 0]) + 2
        columns, rows = np.minimum(reach, terrain.cells[:, 0])
        return cls(terrain, pos, mat, (int(columns), int(rows)))

    @property
    def triangles(self) -> int:
        return 2 * self.cells[0] * self.cells[1]


def may_touch(window: Window, geom: Geom, margin: Array) -> Array:
    """(geoms, triangles, L): whether each geom dips below each triangle's plane, and is over it."""
    terrain, cells, geom = window.terrain, window.cells, _in_frame(window, geom)
    low, high = _footprint(geom, margin)
    index = np.arange(window.triangles)[:, None, None]
    grid = _corners(terrain, low, cells, index)
    a, b, c = materialize([terrain.point(x) - geom.pos for x in grid])
    normal = materialize(vec.unit(vec.cross(b - a, c - a)))
    dips = vec.dot(support.support(geom, -normal) - a, normal) < margin
    over = (
        (grid[0] < terrain.cells)
        & (terrain.place(grid[0]) < high)
        & (terrain.place(grid[0] + 1) > low)
    )
    return jnp.swapaxes(dips & over[:, :, 0] & over[:, :, 1], 0, 1)


def touch(window: Window, geom: Geom, index: Array, margin: Array, several: bool) -> list[Point]:
    """The contacts of each geom with the triangle at `index` in its window: one, or `several`."""
    terrain, cells, geom = window.terrain, window.cells, _in_frame(window, geom)
    grid = materialize(stack(_corners(terrain, _footprint(geom, margin)[0], cells, index)))
    beyond = grid[0] + grid[1] + grid[2] - 2 * grid  # The far corner across each corner's edge.
    centre, geom = geom.pos, geom._replace(pos=jnp.zeros_like(geom.pos))
    corners, far = terrain.point(grid) - centre, terrain.point(beyond) - centre
    upward = vec.cross(corners[1] - corners[0], corners[2] - corners[0])
    normal = vec.unit(upward)

    def shares(point: Array) -> Array:
        return stack(vec.barycentric(corners - point, upward))

    def on_face(witness: Array) -> Point:
        dist = vec.dot(witness - corners[0], normal)
        return Point(dist, witness - vec.scale(normal, dist / 2), normal)

    lowest = support.support(geom, -normal)
    over_face = least(shares(lowest))[0] >= 0
    has_faces = any_of(stack(geom.kind == kind for kind in _WITH_FACES))
    may_lie = several and bool(geom.kinds.intersection(_WITH_FACES))
    is_known = over_face & ~has_faces if may_lie else over_face
    found = _with_prism(corners, normal, geom, jnp.where(is_known, -jnp.inf, margin))
    edge = found.point
    half_gap = vec.scale(edge.normal, edge.dist / 2)
    on_terrain = edge.pos - half_gap

    outside = (beyond < 0) | (beyond > terrain.cells)
    has_next = ~(outside[:, :, 0] | outside[:, :, 1])
    # Both of a ridge's triangles find its contact. The one that comes first on the grid keeps it.
    comes_first = vec.dot(beyond - grid, np.array([[1], [3]])) > 0
    edges = jnp.roll(corners, 1, 0) - jnp.roll(corners, 2, 0)
    _, far, edge_span, has_next, comes_first = least(
        shares(on_terrain), far, edges, has_next, comes_first
    )
    at_corner = any_of(shares(on_terrain) > _AT_CORNER)
    leaning = edge.normal - vec.scale(normal, vec.dot(edge.normal, normal))
    onward = vec.choose(at_corner, terrain.along(centre + on_terrain, leaning), far - on_terrain)
    falls = vec.dot(vec.unit(onward), normal) < -_RIDGE_SLOPE
    is_ridge = ~has_next | (falls & (vec.dot(onward, edge.normal) <= 0))
    next_normal = vec.unit(vec.cross(edge_span, far - on_terrain))
    is_level = ~falls & (jnp.abs(vec.dot(next_normal, normal)) > _LEVEL_COSINE)

    flat = on_face(vec.choose(over_face, lowest, edge.pos + half_gap))
    lean = vec.dot(edge.normal, normal)
    is_upright, is_nearly_upright = lean > _LEVEL_COSINE, lean**2 > 1 - _LYING_SINE**2
    keeps_normal = ~over_face & (is_ridge | is_upright)
    first = Point(
        jnp.where(keeps_normal, edge.dist, flat.dist),
        vec.choose(keeps_normal, edge.pos, flat.pos),
        vec.choose(keeps_normal, edge.normal, normal),
    )
    is_graze = edge.dist > _GRAZE * (on_face(lowest).dist + _SHALLOW)
    can_turn = ~is_level & ~is_graze & (lean > 0) & (least(shares(flat.pos))[0] >= -_ASIDE)
    exists = over_face | ((edge.dist < margin) & (keeps_normal | can_turn))
    is_own = over_face | ~is_ridge | at_corner | comes_first | ~has_next
    points = [first.only_if(exists & is_own)]
    if several and CAPSULE in geom.kinds:
        slope = vec.dot(geom.axis, normal)
        span = vec.scale(geom.axis, 2 * geom.size[:, 1])
        start = vec.choose(slope > 0, lowest, lowest - span)
        here, there = shares(start), shares(start + span)
        crossing = here / (here - there)
        enter = -least(-jnp.where(here < 0, jnp.where(there < 0, 2, crossing), 0))[0]
        leave = least(jnp.where(there < 0, crossing, 1))[0]
        is_flat = (jnp.abs(slope) < _LYING_SINE) & (over_face | is_nearly_upright)
        ends = [on_face(start + vec.scale(span, x)) for x in (enter, leave)]
        reaches = (enter < leave) & (jnp.minimum(ends[0].dist, ends[1].dist) < margin)
        lies = (geom.kind == CAPSULE) & exists & is_flat & reaches
        points = [points[0].unless(lies, ends[0]), ends[1].only_if(lies)]
    if may_lie:
        patch = manifold.patch(
            Triangle(corners, normal), OfGeoms(geom), found, jnp.where(has_faces, margin, -jnp.inf)
        )
        lies = (patch[0].dist < jnp.inf) & exists & (is_ridge | is_nearly_upright)
        points += [points[0].only_if(False)] * (4 - len(points))
        points = [x.unless(lies, y) for x, y in zip(points, patch, strict=True)]
    return [
        Point(
            x.dist,
            window.pos + vec.apply(window.mat, centre + x.pos),
            vec.apply(window.mat, x.normal),
        )
        for x in points
    ]


def coincidence(model: mujoco.MjModel, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(pairs, 1): how near two of a pair's contacts must be for C to keep only the deeper."""
    is_terrain = model.geom_type[first] == HFIELD
    return (_COINCIDENT * is_terrain * model.geom_rbound[second])[:, None]


def _with_prism(corners: Array, normal: Array, geom: Geom, margin: Array) -> gjk.Witness:
    """The prism reaches only as far down as the geom could, which keeps float32 precise."""
    depth = 2 * vec.norm(geom.size) + jnp.maximum(-least(-corners[:, :, 2])[0], 0)

    def furthest(direction: Array) -> Array:
        top = least(
            [-vec.dot(x, direction) for x in corners], [x + 0 * direction for x in corners]
        )[1]
        return top - vec.scale(vec.Z, depth * (direction[..., 2, :] < 0))

    guesses = [normal]
    if geom.kinds.intersection(_WITH_FACES):  # Where a box overlaps least is among these.
        axes = [vec.column(geom.mat, i) for i in range(3)]
        axes += [
            vec.unit(vec.cross(corners[i] - corners[i - 1], x)) for i in range(3) for x in axes
        ]
        guesses += [vec.scale(x, jnp.where(x[:, 2] < 0, -1, 1)) for x in axes]
    return gjk.penetration(
        furthest, jnp.zeros(()), geom, materialize(stack(guesses)), gjk.thickness(geom), margin
    )


def _in_frame(window: Window, geom: Geom) -> Geom:
    mat = stack((vec.unapply(window.mat, vec.column(geom.mat, i)) for i in range(3)), -2)
    return geom._replace(pos=vec.unapply(window.mat, geom.pos - window.pos), mat=mat)


def _footprint(geom: Geom, margin: Array) -> tuple[Array, Array]:
    """The least and the greatest (x, y) of each geom."""
    directions = np.array([-vec.X, -vec.Y, vec.X, vec.Y])[:, None] + jnp.zeros_like(geom.pos)
    reach = vec.dot(support.support(geom, directions), directions) + margin
    return geom.pos[:, :2] - vec.vector(reach[:2]), geom.pos[:, :2] + vec.vector(reach[2:])


def _corners(terrain: Terrain, low: Array, cells: tuple[int, int], index: Array) -> list[Array]:
    """The grid coordinates, anticlockwise, of a triangle of the window that starts under `low`."""
    cell = terrain.cell_at(low) + vec.vector([index // 2 % cells[0], index // 2 // cells[0]])
    return terrain.triangle(cell, 1 - index % 2)
