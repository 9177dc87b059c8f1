"""The kinematic tree as 0-1 matrices, which turn a pass over the tree into one product."""

import functools

import mujoco
import numpy as np

_JOINT = mujoco.mjtJoint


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
        return _lineage(np.append(-1, self._model.body_parentid[1:])).T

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
    def carries(self) -> np.ndarray:
        """[i, j]: dof j moves the axis of dof i. The three turns of a ball act as one."""
        triple = 2 * self._model.dof_jntid + self.dof_rank // 3
        return self.dof_lineage & (triple[:, None] != triple)

    @functools.cached_property
    def quat_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """For each free or ball joint: its quaternion's place in qpos, and its spin's in qvel."""
        skip = 3 * self.is_free
        in_qpos = (self._model.jnt_qposadr + skip)[self.has_quat, None] + np.arange(4)
        return in_qpos, (self._model.jnt_dofadr + skip)[self.has_quat, None] + np.arange(3)


def _lineage(parents: np.ndarray) -> np.ndarray:
    lineage = np.eye(len(parents), dtype=bool)
    for child, parent in enumerate(parents):
        if parent >= 0:
            lineage[child] |= lineage[parent]
    return lineage
