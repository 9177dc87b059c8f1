"""Finds which of a group's candidates are near enough to be worth testing."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision import bounding_volumes
from mjxctrl.physics.engine.collision.candidates import Candidates, NearSet
from mjxctrl.physics.engine.collision.colliders import heightfields
from mjxctrl.physics.engine.collision.groups import PairGroup
from mjxctrl.physics.engine.collision.narrowphase import gather_geoms, terrain_window
from mjxctrl.physics.engine.math import bitsets
from mjxctrl.physics.engine.math.arrays import collapse, pick
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import GeomPoses
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import MESH
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.tuning import tuning


def near_candidates(m: Model, poses: GeomPoses, group: PairGroup, margin: Array) -> Candidates:
    count, loose, width = len(group.pairs), group.loose, tuning().candidates
    if not group.method:
        everyone = gather_geoms(m, poses, group.second, np.arange(count)[:, None])
        near = heightfields.may_touch(terrain_window(m, poses, group), everyone, margin)
        words = bitsets.to_words(collapse(near))
        return Candidates(count * near.shape[1], width, lambda _: NearSet(words))
    if count <= group.method.always_up_to:
        return Candidates(count, width)
    if group.method.is_uniform:  # Every lane tests a pair that is near in any.
        is_near = bounding_volumes.box_distance(m, poses, group.first, group.second) < margin
        words = bitsets.to_words(jnp.any(materialize(is_near), -1, keepdims=True))
        return Candidates(count, tuning().uniform_candidates, lambda _: NearSet(words))
    if group.blocks and not len(loose):
        blocks = group.blocks.near(m, poses)
        return Candidates(count, width, blocks.near_pairs, blocks.count)

    geoms = group.first[loose], group.second[loose]
    distance = bounding_volumes.capsule_distance(m, poses, *geoms)
    if MESH in m.geom_type[geoms[1]]:  # These fit a capsule loosely, and are dear to test.
        distance = jnp.maximum(distance, bounding_volumes.box_distance(m, poses, *geoms))
    words = bitsets.to_words(distance < margin[loose])
    if not group.blocks:
        return Candidates(count, width, lambda _: NearSet(words))
    blocks = group.blocks.near(m, poses)

    def near_set(number: Array | int) -> NearSet:
        """The loose pairs join the first round, so that the collider is compiled once."""
        once = NearSet(jnp.where(number == 0, words, 0), lambda i: pick(loose[:, None], i))
        return once.followed_by(blocks.near_pairs(number))

    return Candidates(count, width, near_set, jnp.maximum(blocks.count, 1))
