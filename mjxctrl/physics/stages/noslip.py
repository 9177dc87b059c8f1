"""C's noslip pass: after the solver, a few Gauss-Seidel sweeps make friction rigid.

Normal forces stay as they are. The sweeps stop long before they converge, so the result depends on
the order of the contacts, which must be C's. Contacts have pyramidal cones.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mjxctrl.physics.stages import linalg
from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.constraints.contacts import ContactRows
from mjxctrl.physics.stages.constraints.general import GeneralRows
from mjxctrl.physics.stages.kernels import map_rows, materialize, put_rows, take_rows
from mjxctrl.physics.stages.lanes import Array, Data, Model, contract, stack, total


class _Sweep(NamedTuple):
    qacc: Array
    forces: Array  # Of the rows being swept.
    gain: Array  # How much this sweep has lowered the cost.


class _Rows(NamedTuple):
    """Friction rows whose forces lie within ± `bound`."""

    jacobian: Array  # (rows, nv, L)
    response: Array  # The acceleration that a unit force of each row gives.
    aref: Array
    bound: Array
    count: Array  # The rows after these are empty.


def suppress_slip(
    m: Model,
    d: Data,
    general: tuple[GeneralRows, Array] | None,
    contacts: tuple[ContactRows, Array] | None,
) -> None:
    """Updates `qacc` and `contact_force`, given each group with its residual at the solution."""
    lanes = d.qacc.shape[-1]
    respond = functools.partial(linalg.substitute, materialize(linalg.cholesky(d.M)))
    passes, forces = [], []
    if general and general[0].is_friction.any():
        rows, dry = general[0], general[0].is_friction
        jacobian = rows.jacobian[dry]
        passes.append(_Rows(jacobian, respond(jacobian), rows.aref[dry], rows.loss[dry], dry.sum()))
        forces.append(rows.force(general[1])[dry])
    if contacts:
        (slots, residual), used = contacts, d.contacts.used
        slot_count, dims, _ = residual.shape
        response = map_rows(lambda jacobian: respond(jacobian[:, 1:]), used, slots.jacobian)
        sideways = (
            slots.jacobian[:, 1:],
            response,
            slots.aref[:, 1:],
            slots.pyramid_bounds(residual)[:, 1:],
        )
        jacobian, response, aref, bound = materialize([jax.lax.collapse(x, 0, 2) for x in sideways])
        passes.append(_Rows(jacobian, response, aref, bound, used * (dims - 1)))
        forces.append(jax.lax.collapse(d.contact_force[:, 1:], 0, 2))
    enough = m.opt.noslip_tolerance * total(stack(d.M[i, i] for i in range(m.nv)))

    def sweep(
        i: Array, carry: tuple[Array, list[Array], Array]
    ) -> tuple[Array, list[Array], Array]:
        qacc, forces, going = carry
        gain, updated = jnp.zeros(lanes), []
        for rows, force in zip(passes, forces, strict=True):
            qacc, force, gain = _relax_each(rows, _Sweep(qacc, force, gain), going)
            updated.append(force)
        return qacc, updated, going & ((i == 0) | (gain >= enough))

    start = d.qacc, forces, jnp.ones(lanes, bool)
    d.qacc, forces, _ = jax.lax.fori_loop(0, m.opt.noslip_iterations, sweep, start)
    if contacts:
        friction = forces[-1].reshape(slot_count, dims - 1, lanes)
        d.contact_force = jnp.concatenate([d.contact_force[:, :1], friction], 1)


def _relax_each(rows: _Rows, sweep: _Sweep, going: Array) -> _Sweep:
    """Sets each row's force in turn so that the row does not slip, if it can."""

    def relax(i: Array, sweep: _Sweep) -> _Sweep:
        row, response, aref, bound, force = (take_rows(x, i)[0] for x in (*rows[:4], sweep.forces))
        mobility, slip = materialize((contract(row, response), contract(row, sweep.qacc) - aref))
        wanted = jnp.where(mobility > vec.TINY, force - slip / mobility, 0)
        change = materialize(going * (jnp.clip(wanted, -bound, bound) - force))
        gain = sweep.gain - change * (slip + change * mobility / 2)
        forces = put_rows(sweep.forces, i, materialize(force + change)[None])
        return _Sweep(sweep.qacc + response * change, forces, gain)

    return jax.lax.fori_loop(0, rows.count, relax, sweep)
