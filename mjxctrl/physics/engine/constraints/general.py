"""Rows with a dense Jacobian: equalities, tendons' friction loss and limits, and balls' limits."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.constraints import attachments
from mjxctrl.physics.engine.constraints.friction import has_friction
from mjxctrl.physics.engine.constraints.impedance import softness
from mjxctrl.physics.engine.constraints.limits import distances, is_limited
from mjxctrl.physics.engine.constraints.rows import Group, bounded, slope
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import quaternions
from mjxctrl.physics.engine.math.arrays import add_up, collapse, concatenate, contract, total
from mjxctrl.physics.engine.math.linalg import Solvable
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import Bias, Motion, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize

_DISABLE, _EQ = mujoco.mjtDisableBit, mujoco.mjtEq

Kind = Literal["connect", "weld", "coupling", "friction", "limit"]


class GeneralRows(NamedTuple):
    """Rows whose force is linear in the residual, between two bounds."""

    jacobian: Array  # (rows, nv, L)
    stiffness: Array
    aref: Array
    low: Array
    high: Array

    def multiply(self, x: Array) -> Array:
        return contract(self.jacobian, x, -2)

    def multiply_transpose(self, force: Array) -> Array:
        return contract(self.jacobian, force)

    def force(self, residual: Array) -> Array:
        return bounded(-self.stiffness * residual, self.low, self.high)

    def add_hessian(self, hessian: Solvable, residual: Array) -> Solvable:
        weighted = materialize(self.jacobian * -slope(self, residual)[:, None])
        return hessian.plus_outer(self.jacobian, weighted)


class Block(NamedTuple):
    """The rows of some constraints of one kind, before they are given their softness."""

    kind: Kind
    ids: np.ndarray  # Of each row's equality, joint or tendon.
    jacobian: Array
    pos: Array
    solref: Array
    solimp: Array
    invweight: Array
    is_active: Array  # As in C, a constraint that nothing can move is not.
    low: Array | float = -np.inf
    high: Array | float = np.inf
    norm: Array | None = None  # Of all the residuals that share a row's impedance.
    bias: Array | float = 0  # J̇ v.
    on_tendons: Array | None = None  # (rows, ntendon, L): how a row's force pulls the tendons.


def blocks(m: Model, motion: Motion, bias: Bias) -> list[Block]:
    return [
        *_equalities(m, motion, bias),
        *_tendon_friction(m, motion),
        *_ball_limits(m, motion),
        *_tendon_limits(m, motion),
    ]


@stage
def general_rows(m: Model, motion: Motion, blocks: list[Block]) -> Group[GeneralRows] | None:
    def soften(x: Block) -> GeneralRows:
        damping, spring, hardness = softness(
            m, x.pos, vec.parts(x.solref), vec.parts(x.solimp), x.norm
        )
        stiffness = jnp.where(x.is_active, 1 / jnp.maximum(x.invweight / hardness, vec.TINY), 0)
        aref = -damping * contract(x.jacobian, motion.state.qvel, -2) - spring - x.bias
        low, high = (np.zeros((len(x.ids), 1)) + bound for bound in (x.low, x.high))
        return GeneralRows(x.jacobian, stiffness, aref, low, high)

    if not blocks:
        return None
    return Group(materialize(jax.tree.map(lambda *xs: concatenate(xs), *map(soften, blocks))))


def row_kinds(blocks: list[Block]) -> np.ndarray:
    return np.repeat([x.kind for x in blocks], [len(x.ids) for x in blocks])


def _equalities(m: Model, motion: Motion, bias: Bias) -> Iterator[Block]:
    if m.disables(_DISABLE.mjDSBL_EQUALITY, _DISABLE.mjDSBL_CONSTRAINT):
        return
    for kind in np.unique(m.eq_type).tolist():
        (ids,) = np.nonzero(m.eq_type == kind)
        if kind in (int(_EQ.mjEQ_CONNECT), int(_EQ.mjEQ_WELD)):
            yield _attachment(m, motion, bias, ids, is_weld=kind == int(_EQ.mjEQ_WELD))
        else:
            yield _coupling(m, motion, ids, of_tendons=kind == int(_EQ.mjEQ_TENDON))


def _attachment(m: Model, motion: Motion, bias: Bias, ids: np.ndarray, is_weld: bool) -> Block:
    first, second = attachments.ends(m, motion, ids)
    parts = [attachments.of_positions(m, motion, bias, first, second)]
    parts += [attachments.of_rotations(m, motion, bias, ids, first, second)] if is_weld else []
    pos, jacobian, drift = (concatenate(x, 1) for x in zip(*parts, strict=True))
    size, own = pos.shape[1], np.arange(len(ids)).repeat(pos.shape[1])
    invweight = m.body_invweight0[first.body] + m.body_invweight0[second.body]
    return Block(
        "weld" if is_weld else "connect",
        ids[own],
        collapse(jacobian),
        collapse(pos),
        m.eq_solref[ids[own]],
        m.eq_solimp[ids[own]],
        collapse(invweight[:, np.arange(size) // 3]),
        ((motion.state.eq_active[ids] != 0) & (total(invweight, 1) > 0))[own],
        norm=jnp.sqrt(jnp.maximum(vec.dot(pos, pos), vec.TINY**2))[own],
        bias=collapse(drift),
    )


def _coupling(m: Model, motion: Motion, ids: np.ndarray, of_tendons: bool) -> Block:
    """One joint's displacement, or one tendon's, is a quartic of another's, or else a constant."""
    first, second = m.eq_obj1id[ids], m.eq_obj2id[ids]
    if of_tendons:
        moved, invweight = motion.tendons.ten_length - m.tendon_length0, m.tendon_invweight0
        gradient = motion.tendons.ten_J
    else:
        moved, invweight = (
            (motion.state.qpos - m.qpos0)[m.jnt_qposadr],
            m.dof_invweight0[m.jnt_dofadr],
        )
        gradient = np.eye(m.nv)[m.jnt_dofadr, :, None]
    has_second = (second >= 0)[:, None]
    x, a = moved[second] * has_second, vec.parts(m.eq_data[ids, :5])
    wanted = a[0] + x * (a[1] + x * (a[2] + x * (a[3] + x * a[4])))
    ratio = (a[1] + x * (2 * a[2] + x * (3 * a[3] + x * 4 * a[4]))) * has_second

    invweight = invweight[first] + invweight[second] * has_second

    def combined(rows: Array) -> Array:
        return rows[first] - ratio[:, None] * rows[second]

    return Block(
        "coupling",
        ids,
        combined(gradient),
        moved[first] - wanted,
        m.eq_solref[ids],
        m.eq_solimp[ids],
        invweight,
        (motion.state.eq_active[ids] != 0) & (invweight > 0),
        on_tendons=combined(np.eye(m.ntendon)[..., None]) if of_tendons else None,
    )


def _tendon_friction(m: Model, motion: Motion) -> Iterator[Block]:
    (ids,) = np.nonzero(has_friction(m, m.tendon_frictionloss))
    if len(ids):
        loss = m.tendon_frictionloss[ids]
        yield Block(
            "friction",
            ids,
            motion.tendons.ten_J[ids],
            np.zeros(1),
            m.tendon_solref_fri[ids],
            m.tendon_solimp_fri[ids],
            m.tendon_invweight0[ids],
            (loss > 0) & (m.tendon_invweight0[ids] > 0),
            low=-loss,
            high=loss,
            on_tendons=np.eye(m.ntendon)[ids, :, None],
        )


def _ball_limits(m: Model, motion: Motion) -> Iterator[Block]:
    """The angle from the reference orientation is limited, about whatever axis."""
    (ids,) = np.nonzero(is_limited(m, m.jnt_limited) & m.tree.is_ball)
    if len(ids):
        quat = Vector.split(motion.state.qpos[m.jnt_qposadr[ids, None] + np.arange(4)])
        turn = vec.vector(quaternions.to_rotation_vector(quaternions.normalize(quat)))
        axis, dofs = vec.parts(vec.unit(turn)), m.jnt_dofadr[ids]
        pos = jnp.maximum(*vec.parts(m.jnt_range[ids])) - vec.norm(turn) - m.jnt_margin[ids]
        yield Block(
            "limit",
            ids,
            -add_up(x[:, None] * np.eye(m.nv)[dofs + i, :, None] for i, x in enumerate(axis)),
            pos,
            m.jnt_solref[ids],
            m.jnt_solimp[ids],
            m.dof_invweight0[dofs],
            pos < 0,
            low=0,
        )


def _tendon_limits(m: Model, motion: Motion) -> Iterator[Block]:
    (ids,) = np.nonzero(is_limited(m, m.tendon_limited))
    length, limits, margin = motion.tendons.ten_length, m.tendon_range, m.tendon_margin
    for side, pos in distances(length[ids], limits[ids], margin[ids]) if len(ids) else ():
        yield Block(
            "limit",
            ids,
            side[:, None] * motion.tendons.ten_J[ids],
            pos,
            m.tendon_solref_lim[ids],
            m.tendon_solimp_lim[ids],
            m.tendon_invweight0[ids],
            (pos < 0) & (m.tendon_invweight0[ids] > 0),
            low=0,
            on_tendons=side[:, None] * np.eye(m.ntendon)[ids, :, None],
        )
