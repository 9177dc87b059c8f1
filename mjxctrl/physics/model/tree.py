"""The shape of the kinematic tree, as index arrays and 0-1 matrices."""

import functools
from typing import NamedTuple

import mujoco
import numpy as np

_JOINT = mujoco.mjtJoint


class Links(NamedTuple):
    """The tree with one link for each joint, and one for each body that has no joint."""

    parent: np.ndarray
    body: np.ndarray
    is_first: np.ndarray  # Of its body's links.
    has_joint: np.ndarray
    joint: np.ndarray  # 0 where there is none.
    of_body: np.ndarray  # Each body's last link.
    of_joint: np.ndarray


class Tree:
    def __init__(self, model: mujoco.MjModel):
        self._model = model
        kind = model.jnt_type
        self.is_free, self.is_ball = kind == int(_JOINT.mjJNT_FREE), kind == int(_JOINT.mjJNT_BALL)
        self.is_slide = kind == int(_JOINT.mjJNT_SLIDE)
        self.is_hinge = kind == int(_JOINT.mjJNT_HINGE)
        self.has_quat = self.is_free | self.is_ball

    @functools.cached_property
    def subtree(self) -> np.ndarray:
        """[a, b]: body b is body a or descends from it."""
        return _lineage(np.concatenate([[-1], self._model.body_parentid[1:]])).T

    @functools.cached_property
    def moves(self) -> np.ndarray:
        """[b, i]: dof i moves body b."""
        return self.subtree[self._model.dof_bodyid].T

    @functools.cached_property
    def dof_lineage(self) -> np.ndarray:
        """[i, j]: dof j is dof i or one of its ancestors."""
        return _lineage(self._model.dof_parentid)

    @functools.cached_property
    def dof_rank(self) -> np.ndarray:
        """The position of each dof within its joint."""
        return np.arange(self._model.nv) - self._model.jnt_dofadr[self._model.dof_jntid]

    @functools.cached_property
    def last_dof(self) -> np.ndarray:
        """The last of the dofs that move each body, or -1."""
        return _last(self.moves)

    @functools.cached_property
    def carrier(self) -> np.ndarray:
        """The last dof that moves each dof's axis, or -1. The three turns of a ball act as one."""
        triple = 2 * self._model.dof_jntid + self.dof_rank // 3
        return _last(self.dof_lineage & (triple[:, None] != triple))

    @functools.cached_property
    def links(self) -> Links:
        model = self._model
        count = np.maximum(model.body_jntnum, 1)
        body, last = np.repeat(np.arange(model.nbody), count), np.cumsum(count) - 1
        rank = np.arange(len(body)) - (last + 1 - count)[body]
        has_joint = model.body_jntnum[body] > 0
        joint = np.where(has_joint, model.body_jntadr[body] + rank, 0)
        parent = np.where(rank == 0, last[model.body_parentid[body]], np.arange(len(body)) - 1)
        parent[has_joint & self.is_free[joint]] = 0
        return Links(parent, body, rank == 0, has_joint, joint, last, np.flatnonzero(has_joint))

    @functools.cached_property
    def quat_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """For each free or ball joint: its quaternion's place in qpos, and its spin's in qvel."""
        skip = 3 * self.is_free
        in_qpos = (self._model.jnt_qposadr + skip)[self.has_quat, None] + np.arange(4)
        return in_qpos, (self._model.jnt_dofadr + skip)[self.has_quat, None] + np.arange(3)


def _last(flags: np.ndarray) -> np.ndarray:
    return np.where(flags, np.arange(flags.shape[1]), -1).max(1)


def _lineage(parents: np.ndarray) -> np.ndarray:
    lineage = np.eye(len(parents), dtype=bool)
    for child, parent in enumerate(parents):
        if parent >= 0:
            lineage[child] |= lineage[parent]
    return lineage
