"""The shape of the kinematic tree, as index arrays and 0-1 matrices."""

import functools
from typing import NamedTuple

import mujoco
import numpy as np

_JOINT, _TRN = mujoco.mjtJoint, mujoco.mjtTrn
_ON_JOINT = (int(_TRN.mjTRN_JOINT), int(_TRN.mjTRN_JOINTINPARENT))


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
    def coupled(self) -> np.ndarray:
        """[i, j]: one of the two dofs descends from the other. The mass matrix has no others."""
        return self.dof_lineage | self.dof_lineage.T

    def on_one_branch(self, dofs: np.ndarray) -> np.ndarray:
        """For each row of flags, one a dof: whether all those dofs are coupled."""
        return ~(dofs & (dofs @ ~self.coupled)).any(1)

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
        return _last(self.dof_lineage & ~self._act_as_one)

    @functools.cached_property
    def last_of_joint(self) -> np.ndarray:
        """The last of the dofs that act as one with each dof."""
        return _last(self._act_as_one)

    @functools.cached_property
    def lone_free_dofs(self) -> np.ndarray:
        """(k, 6): the dofs of each free body that has no joint below it."""
        first = self._model.jnt_dofadr[self.is_free]
        return first[self.dof_lineage[:, first].sum(0) == 6, None] + np.arange(6)

    @functools.cached_property
    def tendon_dofs(self) -> np.ndarray:
        """[t, i]: dof i may change the length of tendon t."""
        model, dofs = self._model, np.zeros((self._model.ntendon, self._model.nv), bool)
        for row, start, count in zip(dofs, model.ten_J_rowadr, model.ten_J_rownnz, strict=True):
            row[model.ten_J_colind[start : start + count]] = True
        return dofs

    @functools.cached_property
    def driven_dofs(self) -> np.ndarray:
        """[i, a]: actuator a is attached to the joint of dof i."""
        kinds, target = self._model.actuator_trntype, self._model.actuator_trnid[:, 0]
        return np.isin(kinds, _ON_JOINT) & (target == self._model.dof_jntid[:, None])

    @functools.cached_property
    def driven_tendons(self) -> np.ndarray:
        """[t, a]: actuator a is attached to tendon t."""
        kinds, target = self._model.actuator_trntype, self._model.actuator_trnid[:, 0]
        return (kinds == int(_TRN.mjTRN_TENDON)) & (
            target == np.arange(self._model.ntendon)[:, None]
        )

    @functools.cached_property
    def actuator_dofs(self) -> np.ndarray:
        """[a, i]: actuator a may have a moment arm about dof i."""
        model, dofs = self._model, np.ones((self._model.nu, self._model.nv), bool)
        by_site = self.moves[model.site_bodyid]
        for row, kind, (target, other) in zip(
            dofs, model.actuator_trntype, model.actuator_trnid, strict=True
        ):
            if kind in _ON_JOINT:
                row[:] = model.dof_jntid == target
            elif kind == int(_TRN.mjTRN_TENDON):
                row[:] = self.tendon_dofs[target]
            elif kind != int(_TRN.mjTRN_BODY):
                row[:] = by_site[target] ^ (by_site[other] & (other >= 0))
        return dofs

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

    @functools.cached_property
    def _act_as_one(self) -> np.ndarray:
        triple = 2 * self._model.dof_jntid + self.dof_rank // 3
        return triple[:, None] == triple


def _last(flags: np.ndarray) -> np.ndarray:
    return np.where(flags, np.arange(flags.shape[1]), -1).max(1)


def _lineage(parents: np.ndarray) -> np.ndarray:
    lineage = np.eye(len(parents), dtype=bool)
    for child, parent in enumerate(parents):
        if parent >= 0:
            lineage[child] |= lineage[parent]
    return lineage
