"""Culls by cluster before geom. A cluster is a kinematic tree, a small fixed body or a fixed geom.

A block is the pairs between two clusters. Only where the boxes round two clusters overlap are the
boxes round their geoms compared. All these boxes lie along the world's axes.
"""

import dataclasses
import functools

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import bounding_volumes
from mjxctrl.physics.engine.collision.candidates import NearSet
from mjxctrl.physics.engine.math import bitsets
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import collapse, pick
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import GeomPoses
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

# With fewer of both, testing each pair costs less than the loop over the blocks.
_MANY_BLOCKS, _MANY_PAIRS = 16, 256


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Each block joins a cluster of the first side to a cluster, no smaller, of the second."""

    geoms: tuple[np.ndarray, np.ndarray]  # Each side's (clusters, n), padded with repeats.
    clusters: tuple[np.ndarray, np.ndarray]  # Each side's (blocks, 1).
    pairs: np.ndarray  # (blocks, n of the first side * n of the second), or -1 for no pair.

    def near(self, m: Model, poses: GeomPoses) -> "NearBlocks":
        return NearBlocks(self, [_boxes(m, poses, geoms) for geoms in self.geoms])


class NearBlocks:
    """Each lane's blocks whose clusters overlap."""

    def __init__(self, blocks: Blocks, boxes: list[Array]):
        self._blocks, self._boxes = blocks, boxes
        whole = (materialize(functools.reduce(jnp.maximum, jnp.unstack(x, axis=1))) for x in boxes)
        self._near = bitsets.to_words(_overlap(*map(pick, whole, blocks.clusters)))
        self.count = materialize(bitsets.count(self._near))

    def near_pairs(self, rank: Array | int) -> NearSet:
        """The near pairs of each lane's near block of this rank."""
        blocks = self._blocks
        block = bitsets.nth_set(self._near, jnp.broadcast_to(rank, (1, *self.count.shape)))
        a, b = materialize(
            [
                (boxes if len(boxes) == 1 else pick(boxes, pick(clusters, block)))[0]
                for boxes, clusters in zip(self._boxes, blocks.clusters, strict=True)
            ]
        )
        near = bitsets.to_words(collapse(_overlap(a[:, None], b)))
        exists = pick(bitsets.known_words(blocks.pairs >= 0)[..., None], block)[0]
        start = block * blocks.pairs.shape[1]
        return NearSet(
            materialize(jnp.where(rank < self.count, near & exists, 0)),
            lambda index: pick(np.maximum(blocks.pairs, 0).reshape(-1, 1), start + index),
        )


def find_blocks(
    model: mujoco.MjModel, first: np.ndarray, second: np.ndarray, eligible: np.ndarray
) -> tuple[Blocks | None, np.ndarray]:
    """The blocks among these pairs of geoms, if they are worth having, and the pairs left over."""
    cluster = _clusters(model)
    (across,) = np.nonzero(eligible & (cluster[first] != cluster[second]))
    ends = np.array([first[across], second[across]])
    size = np.bincount(cluster[np.unique(ends)], minlength=cluster.max() + 1)
    a, b = size[cluster[ends]] * len(size) + cluster[ends]
    ends = np.where(a > b, ends[::-1], ends)
    (geoms_a, cluster_a, place_a), (geoms_b, cluster_b, place_b) = (_side(cluster, x) for x in ends)
    joined, block = np.unique(cluster_a * len(geoms_b) + cluster_b, return_inverse=True)
    if len(joined) < _MANY_BLOCKS and len(across) < _MANY_PAIRS:
        return None, np.arange(len(first))

    pairs = np.full((len(joined), geoms_a.shape[1], geoms_b.shape[1]), -1, np.int32)
    pairs[block, place_a, place_b] = across
    of_a, of_b = (x[:, None].astype(np.int32) for x in divmod(joined, len(geoms_b)))
    blocks = Blocks((geoms_a, geoms_b), (of_a, of_b), pairs.reshape(len(joined), -1))
    return blocks, np.delete(np.arange(len(first)), across)


def _clusters(model: mujoco.MjModel) -> np.ndarray:
    """Each geom's cluster. A fixed body is one if it is no larger than a body that moves."""
    body, radius = model.geom_bodyid, np.zeros(model.nbody)
    np.maximum.at(radius, body, np.linalg.norm(model.geom_pos, axis=1) + model.geom_rbound)
    tree, is_small = model.body_treeid[body], radius <= radius[model.body_treeid >= 0].max()
    fixed = np.where(is_small[body] & (body > 0), model.body_geomadr[body], np.arange(model.ngeom))
    return np.where(tree >= 0, model.ngeom + tree, fixed)


def _side(cluster: np.ndarray, geoms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A table of these geoms with a row for each cluster, and the row and column of each."""
    distinct = np.unique(geoms)
    rows = [distinct[cluster[distinct] == x] for x in np.unique(cluster[distinct])]
    row_of, column_of = np.zeros((2, len(cluster)), int)
    for i, row in enumerate(rows):
        row_of[row], column_of[row] = i, np.arange(len(row))
    width = max(map(len, rows), default=0)
    return np.array([np.resize(row, width) for row in rows]), row_of[geoms], column_of[geoms]


def _boxes(m: Model, poses: GeomPoses, geoms: np.ndarray) -> Array:
    """(clusters, n, 6, L): how far each geom reaches along each axis, and against it."""
    ids = geoms.ravel()
    centre, half = materialize((poses.geom_xpos[ids], bounding_volumes.half_extents(m, poses, ids)))
    boxes = materialize(jnp.concatenate(materialize([half + centre, half - centre]), 1))
    return boxes.reshape(*geoms.shape, *boxes.shape[1:])


def _overlap(a: Array, b: Array) -> Array:
    x, y = vec.parts(a), vec.parts(b)
    return functools.reduce(jnp.minimum, (x[i] + y[i - 3] for i in range(6))) > 0
