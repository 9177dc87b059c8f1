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

from mjxctrl.physics.engine.constraints.contacts import ContactRows
from mjxctrl.physics.engine.constraints.general import GeneralRows
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import linalg
from mjxctrl.physics.engine.solver import qcqp
from mjxctrl.physics.engine.types import Array, Data, Model, contract, total
from mjxctrl.physics.transforms.fusion import map_rows, materialize, put_rows, take_rows

Respond = Callable[[Array], Array]
"""The acceleration that a unit force of each of these rows gives."""


class _Sweep(NamedTuple):
    qacc: Array
    forces: Array  # Of the rows being swept.
    gain: Array  # How much this sweep has lowered the cost.


class _Rows(NamedTuple):
    """Friction rows whose forces lie within ± `bound`."""

    jacobian: Array  # (rows, nv, L)
    response: Array
    aref: Array
    bound: Array
    used: Array  # The rows after these are empty.

    def relax(self, going: Array, i: Array, sweep: _Sweep) -> _Sweep:
        """Sets a row's force so that the row does not slip, if it can."""
        row, response, aref, bound, force = (take_rows(x, i)[0] for x in (*self[:4], sweep.forces))
        mobility, slip = materialize((contract(row, response), contract(row, sweep.qacc) - aref))
        wanted = jnp.where(mobility > vec.TINY, force - slip / mobility, 0)
        change = materialize(going * (jnp.clip(wanted, -bound, bound) - force))
        gain = sweep.gain - change * (slip + change * mobility / 2)
        forces = put_rows(sweep.forces, i, materialize(force + change)[None])
        return _Sweep(sweep.qacc + response * change, forces, gain)


class _Cones(NamedTuple):
    """Contacts with elliptic cones, in each of which all the axes of friction are set at once."""

    jacobian: Array  # (K, axes, nv, L)
    response: Array
    aref: Array
    friction: Array  # (K, axes, L)
    mobility: Array  # (K, axes, axes, L)
    scaled: Array  # The same in units of `friction`, and regular.
    is_singular: Array
    normal_force: Array
    used: Array

    def relax(self, going: Array, k: Array, sweep: _Sweep) -> _Sweep:
        rows, response, aref, friction, mobility, scaled, is_singular, normal_force, force = (
            take_rows(x, k)[0] for x in (*self[:-1], sweep.forces)
        )
        slip = materialize(contract(rows, sweep.qacc, -2) - aref)
        pull = materialize(friction * (contract(mobility, force) - slip))
        radius = materialize(jnp.where(is_singular | (normal_force < vec.TINY), 0, normal_force))
        change = materialize(friction * qcqp.least_within_ball(scaled, pull, radius) - force)
        cost = contract(change, slip + contract(mobility, change) / 2)
        # Where C gives up it tries no friction at all, and keeps whichever force costs less.
        change = materialize(jnp.where(going & ~(is_singular & (cost > qcqp.SINGULAR)), change, 0))
        forces = put_rows(sweep.forces, k, materialize(force + change)[None])
        gain = sweep.gain - jnp.minimum(cost, 0)
        return _Sweep(sweep.qacc + contract(response, change), forces, gain)


def suppress_slip(
    m: Model,
    d: Data,
    general: tuple[GeneralRows, Array] | None,
    contacts: tuple[ContactRows, Array] | None,
) -> None:
    """Updates `qacc` and `contact_force`, given each group with its residual at the solution."""
    lanes = d.qacc.shape[-1]
    respond = functools.partial(linalg.substitute, materialize(linalg.cholesky(d.M)))
    passes: list[_Rows | _Cones] = []
    forces = []
    if general and general[0].is_friction.any():
        rows, dry = general[0], general[0].is_friction
        jacobian = rows.jacobian[dry]
        passes.append(_Rows(jacobian, respond(jacobian), rows.aref[dry], rows.loss[dry], dry.sum()))
        forces.append(rows.force(general[1])[dry])
    if contacts and contacts[0].is_elliptic:
        passes.append(_cones(contacts[0], d.contact_force[:, 0], d.contacts.used, respond))
        forces.append(d.contact_force[:, 1:])
    elif contacts:
        passes.append(_pyramids(*contacts, d.contacts.used, respond))
        forces.append(jax.lax.collapse(d.contact_force[:, 1:], 0, 2))
    tolerance, dofs = m.opt.noslip_tolerance, np.arange(m.nv)
    enough = tolerance * total(d.M[dofs, dofs]) if tolerance else -jnp.inf

    def sweep(
        i: Array, carry: tuple[Array, list[Array], Array]
    ) -> tuple[Array, list[Array], Array]:
        qacc, forces, going = carry
        gain, updated = jnp.zeros(lanes), []
        for rows, force in zip(passes, forces, strict=True):
            relax = functools.partial(rows.relax, going)
            qacc, force, gain = jax.lax.fori_loop(0, rows.used, relax, _Sweep(qacc, force, gain))
            updated.append(force)
        return qacc, updated, going & ((i == 0) | (gain >= enough))

    start = d.qacc, forces, jnp.ones(lanes, bool)
    d.qacc, forces, _ = jax.lax.fori_loop(0, m.opt.noslip_iterations, sweep, start)
    if contacts:
        friction = forces[-1].reshape(len(d.contact_force), -1, lanes)
        d.contact_force = jnp.concatenate([d.contact_force[:, :1], friction], 1)


def _pyramids(slots: ContactRows, residual: Array, used: Array, respond: Respond) -> _Rows:
    response = map_rows(lambda jacobian: respond(jacobian[:, 1:]), used, slots.jacobian)
    bound = slots.pyramid_bounds(residual)
    sideways = slots.jacobian[:, 1:], response, slots.aref[:, 1:], bound[:, 1:]
    jacobian, response, aref, bound = materialize([jax.lax.collapse(x, 0, 2) for x in sideways])
    return _Rows(jacobian, response, aref, bound, used * (residual.shape[1] - 1))


def _cones(slots: ContactRows, normal_force: Array, used: Array, respond: Respond) -> _Cones:
    diagonal = np.eye(slots.aref.shape[1] - 1, dtype=bool)[..., None]

    def prepare(jacobian: Array, aref: Array, friction: Array) -> tuple[Array, ...]:
        rows, aref = materialize(jacobian[:, 1:]), aref[:, 1:]
        friction, response = jnp.broadcast_to(friction[:, 1:], aref.shape), respond(rows)
        mobility = contract(rows[:, None], response[:, :, None], -2)
        mobility = materialize(jnp.where(diagonal, jnp.maximum(mobility, qcqp.SINGULAR), mobility))
        lacks = diagonal & (friction[:, None] == 0)  # The axes beyond the contact's condim.
        scaled = materialize(friction[:, None] * mobility * friction[:, :, None] + lacks)
        is_singular = materialize(
            qcqp.is_singular(scaled, (friction[:, -1] > 0) & (len(diagonal) > 3))
        )
        scaled = jnp.where(is_singular[:, None, None], diagonal, scaled)
        return rows, response, aref, friction, mobility, scaled, is_singular

    prepared = map_rows(prepare, used, slots.jacobian, slots.aref, slots.friction)
    return _Cones._make([*materialize((*prepared, normal_force)), used])
