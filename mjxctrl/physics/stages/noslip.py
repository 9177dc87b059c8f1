"""C's noslip pass: after the solver, a few Gauss-Seidel sweeps make friction rigid.

Normal forces stay as they are. The sweeps stop long before they converge, so the result depends on
the order of the contacts, which must be C's. Contacts have pyramidal cones.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.stages import linalg
from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.constraints.contacts import ContactRows
from mjxctrl.physics.stages.constraints.general import GeneralRows
from mjxctrl.physics.stages.lanes import Array, Data, Model, contract, materialize, stack, total


class _Sweep(NamedTuple):
    qacc: Array
    forces: Array  # Of the rows being swept.
    gain: Array  # How much this sweep has lowered the cost.


class _Rows(NamedTuple):
    """Friction rows whose forces lie within ± `bound`."""

    jacobian: Array  # (rows, nv, L)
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
    inverse = linalg.solve_many(d.M, jnp.broadcast_to(np.eye(m.nv)[..., None], d.M.shape))
    passes, forces = [], []
    if general and general[0].is_friction.any():
        rows, dry = general[0], general[0].is_friction
        passes.append(
            _relax_each(
                _Rows(rows.jacobian[dry], rows.aref[dry], rows.loss[dry], dry.sum()), inverse
            )
        )
        forces.append(rows.force(general[1])[dry])
    if contacts:
        slots, residual = contacts
        slot_count, dims, _ = residual.shape
        sideways = (slots.jacobian[:, 1:], slots.aref[:, 1:], slots.pyramid_bounds(residual))
        jacobian, aref, bound = materialize([jax.lax.collapse(x, 0, 2) for x in sideways])
        passes.append(_relax_each(_Rows(jacobian, aref, bound, slots.used * (dims - 1)), inverse))
        forces.append(jax.lax.collapse(d.contact_force[:, 1:], 0, 2))
    enough = m.opt.noslip_tolerance * total(stack(d.M[i, i] for i in range(m.nv)))

    def sweep(
        i: Array, carry: tuple[Array, list[Array], Array]
    ) -> tuple[Array, list[Array], Array]:
        qacc, forces, going = carry
        gain, updated = jnp.zeros(lanes), []
        for relax, force in zip(passes, forces, strict=True):
            qacc, force, gain = relax(_Sweep(qacc, force, gain), going)
            updated.append(force)
        return qacc, updated, going & ((i == 0) | (gain >= enough))

    start = d.qacc, forces, jnp.ones(lanes, bool)
    d.qacc, forces, _ = jax.lax.fori_loop(0, m.opt.noslip_iterations, sweep, start)
    if contacts:
        d.contact_force = d.contact_force.at[:, 1:].set(
            forces[-1].reshape(slot_count, dims - 1, lanes)
        )


def _relax_each(rows: _Rows, inverse: Array) -> Array:
    """A pass that sets each row's force in turn so that the row does not slip, if it can."""

    def run(sweep: _Sweep, going: Array) -> _Sweep:
        def relax(i: Array, sweep: _Sweep) -> _Sweep:
            row, force = materialize((rows.jacobian[i], sweep.forces[i]))
            response = linalg.times(inverse, row)
            mobility, slip = materialize(
                (contract(row, response), contract(row, sweep.qacc) - rows.aref[i])
            )
            wanted = jnp.where(mobility > vec.TINY, force - slip / mobility, 0)
            change = materialize(going * (jnp.clip(wanted, -rows.bound[i], rows.bound[i]) - force))
            gain = sweep.gain - change * (slip + change * mobility / 2)
            return _Sweep(sweep.qacc + response * change, sweep.forces.at[i].add(change), gain)

        def relax_if_loaded(i: Array, sweep: _Sweep) -> _Sweep:
            return jax.lax.cond(
                (going & (rows.bound[i] > 0)).any(), relax, lambda _, x: x, i, sweep
            )

        return jax.lax.fori_loop(0, rows.count, relax_if_loaded, sweep)

    return run
