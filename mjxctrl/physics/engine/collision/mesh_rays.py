"""Rays against the triangles of meshes, by a walk through each mesh's tree of bounding boxes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.collision.hulls import mesh_vertices
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import look_up
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX
from mjxctrl.physics.transforms.fusion import materialize

_END = -1
_SLACK = 1e-5  # Of a mesh's size. Its boxes grow by this, so that rounding loses no triangle.


class _Nodes(NamedTuple):
    box: np.ndarray  # (n, 6): the centre and the half sizes.
    links: (
        np.ndarray
    )  # (n, 3): the next node after a hit, that after a miss, and a leaf's triangle.
    triangles: np.ndarray


def distance(
    model: mujoco.MjModel, meshes: np.ndarray, start: Array, direction: Array, limit: Array
) -> Array:
    """(meshes, rays, L): how far each ray goes to each mesh; infinite if not within `limit`."""
    distinct, which = np.unique(meshes, return_inverse=True)
    roots, nodes = _joined(model, distinct)

    def advance(walk: tuple[Array, Array]) -> tuple[Array, Array]:
        node, nearest = walk
        box, links = materialize([look_up(x[..., None], node) for x in nodes[:2]])
        enter, leave = rays.span(BOX, box[..., 3:, :], start - box[..., :3, :], direction)
        hits = (node != _END) & (leave >= 0) & (enter < jnp.minimum(nearest, limit))
        inside, past, triangle = vec.parts(links)
        placed = look_up(nodes.triangles[..., None], triangle)
        corners = materialize([placed[..., i, :, :] - start for i in range(3)])
        reached = jnp.where(hits & (triangle >= 0), rays.to_triangle(corners, direction), jnp.inf)
        return jnp.where(node == _END, _END, jnp.where(hits, inside, past)), jnp.minimum(
            nearest, reached
        )

    first = jnp.broadcast_to(roots[which, None, None], limit.shape)
    begin: tuple[Array, Array] = first, jnp.full_like(limit, jnp.inf)
    return jax.lax.while_loop(lambda walk: (walk[0] != _END).any(), advance, begin)[1]


def _joined(model: mujoco.MjModel, meshes: np.ndarray) -> tuple[np.ndarray, _Nodes]:
    """Where each mesh's nodes start, and the nodes of all."""
    trees = [_tree(model, mesh) for mesh in meshes]
    starts = np.cumsum([(0, 0, 0)] + [(len(x.box), len(x.box), len(x.triangles)) for x in trees], 0)
    trees = [
        x._replace(links=np.where(x.links < 0, _END, x.links + start).astype(np.int32))
        for x, start in zip(trees, starts, strict=False)
    ]
    return starts[:-1, 0].astype(np.int32), _Nodes(*map(np.concatenate, zip(*trees, strict=True)))


def _tree(model: mujoco.MjModel, mesh: int) -> _Nodes:
    own = slice(model.mesh_bvhadr[mesh], model.mesh_bvhadr[mesh] + model.mesh_bvhnum[mesh])
    children, depth, box = model.bvh_child[own], model.bvh_depth[own], model.bvh_aabb[own].copy()
    past = np.full(len(children), _END)
    for level in range(depth.max()):
        (parents,) = np.nonzero((depth == level) & (children[:, 0] >= 0))
        left, right = children[parents].T
        past[left], past[right] = right, past[parents]
    box[:, 3:] += _SLACK * box[0, 3:].max()
    links = [np.where(children[:, 0] >= 0, children[:, 0], past), past, model.bvh_nodeid[own]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return _Nodes(box, np.stack(links, 1), mesh_vertices(model, mesh)[faces].astype(float))
