"""C's noslip pass: after the solver, a few Gauss-Seidel sweeps make friction rigid.

Normal forces stay as they are. The sweeps stop long before they converge, so the result depends on
the order of the contacts, which must be C's.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.constraints.assembly import Constraints
from mjxctrl.physics.engine.constraints.contacts import ContactRows
from mjxctrl.physics.engine.constraints.friction import has_friction
from mjxctrl.physics.engine.constraints.rows import Group
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import contract, replace_rows
from mjxctrl.physics.engine.math.linalg import Symmetric
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.solver import qcqp
from mjxctrl.physics.engine.solver.newton import Minimum
from mjxctrl.physics.engine.types import stage
from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import for_rows, map_rows, put_rows, take_rows

InverseMass = Callable[[Array], Array]
"""M⁻¹ Jᵀ: the acceleration that a unit force of each of these rows gives."""


class _Sweep(NamedTuple):
    qacc: Array
    forces: Array  # Of the rows being swept.
    improvement: Array  # How much this sweep has lowered the cost.


class _Rows(NamedTuple):
    """Friction rows whose forces lie within ± `bound`, in sets such as a contact's axes."""

    jacobian: Array  # (sets, rows, nv, L)
    response: Array
    aref: Array
    bound: Array
    used: Array  # The sets after these are empty.

    @classmethod
    def single(cls, jacobian: Array, inverse: InverseMass, aref: Array, bound: Array) -> "_Rows":
        arrays = (x[:, None] for x in (jacobian, inverse(jacobian), aref, bound))
        return cls._make([*arrays, np.array(len(jacobian))])

    def relax(self, active: Array, i: Array, sweep: _Sweep) -> _Sweep:
        """Sets each force of a set in turn so that its row does not slip, if it can."""
        (qacc, _, improvement), forces = sweep, []
        own = (take_rows(x, i)[0] for x in (*self[:4], sweep.forces))
        for row, response, aref, bound, force in zip(*own, strict=True):
            delassus, slip = materialize((contract(row, response), contract(row, qacc) - aref))
            wanted = force - slip / jnp.maximum(delassus, vec.TINY)
            wanted = jnp.clip(jnp.where(delassus > vec.TINY, wanted, 0), -bound, bound)
            change = materialize(active * (wanted - force))
            improvement = improvement - change * (slip + change * delassus / 2)
            qacc = materialize(qacc + response * change)
            forces.append(force + change)
        return _Sweep(qacc, put_rows(sweep.forces, i, jnp.stack(forces)[None]), improvement)


class _Cones(NamedTuple):
    """Contacts with elliptic cones, in each of which all the axes of friction are set at once."""

    jacobian: Array  # (K, axes, nv, L)
    response: Array
    aref: Array
    friction: Array  # (K, axes, L)
    delassus: Array  # (K, axes, axes, L)
    scaled: Array  # The same in units of `friction`, and regular.
    is_singular: Array
    normal_force: Array
    used: Array

    def relax(self, active: Array, k: Array, sweep: _Sweep) -> _Sweep:
        rows, response, aref, friction, delassus, scaled, is_singular, normal_force, force = (
            take_rows(x, k)[0] for x in (*self[:-1], sweep.forces)
        )
        slip = contract(rows, sweep.qacc, -2) - aref
        linear = friction * (contract(delassus, force) - slip)
        radius = jnp.where(is_singular | (normal_force < vec.TINY), 0, normal_force)
        change = friction * qcqp.solve(scaled, linear, radius) - force
        cost = contract(change, slip + contract(delassus, change) / 2)
        # Where C gives up it tries no friction at all, and keeps whichever force costs less.
        change = materialize(jnp.where(active & ~(is_singular & (cost > qcqp.SINGULAR)), change, 0))
        forces = put_rows(sweep.forces, k, (force + change)[None])
        improvement = sweep.improvement - jnp.minimum(cost, 0)
        return _Sweep(sweep.qacc + contract(response, change), forces, improvement)


class Result(NamedTuple):
    qacc: Array
    general_force: Array | None
    contact_force: Array | None


@stage
def noslip(m: Model, mass: Symmetric, constraints: Constraints, solved: Minimum) -> Result:
    """Without iterations, the solver's own result."""
    friction, general, contacts = constraints.friction, constraints.general, constraints.contacts
    general_force, contact_force = (
        x.rows.force(solved.residuals[x]) if x else None for x in (general, contacts)
    )
    if not m.opt.noslip_iterations:
        return Result(solved.qacc, general_force, contact_force)

    inverse, lanes = mass.inverse(), solved.qacc.shape[-1]
    passes: dict[str, _Rows | _Cones] = {}
    forces = {}
    if friction:
        dry = has_friction(m, m.dof_frictionloss)
        jacobian: Array = jnp.broadcast_to(np.eye(m.nv)[dry, :, None], (dry.sum(), m.nv, lanes))
        aref, loss = friction.rows.aref[dry], friction.rows.loss[dry]
        passes["joints"] = _Rows.single(jacobian, inverse, aref, loss)
        forces["joints"] = friction.rows.force(solved.residuals[friction])[dry, None]
    (tendons,) = np.nonzero(constraints.general_kinds == "friction")
    if general and general_force is not None and len(tendons):
        jacobian, _, aref, _, loss = (x[tendons] for x in general.rows)
        passes["tendons"] = _Rows.single(jacobian, inverse, aref, loss)
        forces["tendons"] = general_force[tendons, None]
    if contacts and contact_force is not None:
        if contacts.rows.is_elliptic:
            passes["contacts"] = _cones(contacts, contact_force[:, 0], inverse)
        else:
            passes["contacts"] = _pyramids(contacts, solved.residuals[contacts], inverse)
        forces["contacts"] = contact_force[:, 1:]
    enough = m.opt.noslip_tolerance * mass.trace() if m.opt.noslip_tolerance else -jnp.inf

    def sweep(i: Array, carry: tuple[Array, Fields, Array]) -> tuple[Array, Fields, Array]:
        qacc, forces, active = carry
        improvement: Array = jnp.zeros(lanes)
        updated = {}
        for name, rows in passes.items():
            relax = functools.partial(rows.relax, active)
            qacc, updated[name], improvement = for_rows(
                relax, rows.used, len(rows.aref), _Sweep(qacc, forces[name], improvement)
            )
        return qacc, updated, active & ((i == 0) | (improvement >= enough))

    start = solved.qacc, forces, jnp.ones(lanes, bool)
    qacc, forces, _ = jax.lax.fori_loop(0, m.opt.noslip_iterations, sweep, start)
    if general_force is not None and len(tendons):
        general_force = replace_rows(general_force, tendons, forces["tendons"][:, 0])
    if contact_force is not None:
        contact_force = jnp.concatenate([contact_force[:, :1], forces["contacts"]], 1)
    return Result(qacc, general_force, contact_force)


def _pyramids(contacts: Group[ContactRows], residual: Array, inverse: InverseMass) -> _Rows:
    slots, used = contacts.rows, contacts.rows_in_use
    response = map_rows(lambda x: inverse(x[:, 1:]), used, slots.jacobian, unread=1)
    bound = slots.pyramid_bounds(residual)
    jacobian, aref, bound = materialize([x[:, 1:] for x in (slots.jacobian, slots.aref, bound)])
    return _Rows(jacobian, response, aref, bound, used)


def _cones(contacts: Group[ContactRows], normal_force: Array, inverse: InverseMass) -> _Cones:
    slots, used = contacts.rows, contacts.rows_in_use
    diagonal = np.eye(slots.aref.shape[1] - 1, dtype=bool)[..., None]

    def prepare(jacobian: Array, aref: Array, friction: Array) -> tuple[Array, ...]:
        rows, aref = jacobian[:, 1:], aref[:, 1:]
        friction, response = jnp.broadcast_to(friction[:, 1:], aref.shape), inverse(rows)
        delassus = contract(rows[:, None], response[:, :, None], -2)
        delassus = jnp.where(diagonal, jnp.maximum(delassus, qcqp.SINGULAR), delassus)
        lacks = diagonal & (friction[:, None] == 0)  # The axes beyond the contact's condim.
        scaled = friction[:, None] * delassus * friction[:, :, None] + lacks
        is_singular = qcqp.is_singular(scaled, (friction[:, -1] > 0) & (len(diagonal) > 3))
        scaled = jnp.where(is_singular[:, None, None], diagonal, scaled)
        return rows, response, aref, friction, delassus, scaled, is_singular

    prepared = map_rows(prepare, used, slots.jacobian, slots.aref, slots.friction, unread=2)
    return _Cones._make([*prepared, normal_force, used])
