"""C's noslip pass: after the solver, a few Gauss-Seidel sweeps make friction rigid.

Normal forces stay as they are. The sweeps stop long before they converge, so the result depends on
the order of the contacts, which must be C's.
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

_CONE_ITERATIONS = 20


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
        if slots.is_elliptic:
            passes.append(_relax_cones(slots, d.contact_force[:, 0], inverse))
        else:
            sideways = (slots.jacobian[:, 1:], slots.aref[:, 1:], slots.pyramid_bounds(residual))
            jacobian, aref, bound = materialize([jax.lax.collapse(x, 0, 2) for x in sideways])
            passes.append(
                _relax_each(_Rows(jacobian, aref, bound, slots.used * (dims - 1)), inverse)
            )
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


def _relax_cones(slots: ContactRows, normal_force: Array, inverse: Array) -> Array:
    """A pass that sets all of each contact's friction at once, within its elliptic cone."""
    axes = slots.jacobian.shape[1] - 1
    frictions = jnp.broadcast_to(slots.friction, slots.aref[:, 1:].shape)

    def run(sweep: _Sweep, going: Array) -> _Sweep:
        def relax(k: Array, sweep: _Sweep) -> _Sweep:
            rows, friction = materialize((slots.jacobian[k, 1:], frictions[k]))
            force = jax.lax.dynamic_slice_in_dim(sweep.forces, k * axes, axes)
            responses = materialize(contract(inverse, rows[:, :, None], -3))
            mobility = materialize(contract(rows[:, None], responses, -2))
            slip = materialize(contract(rows, sweep.qacc, -2) - slots.aref[k, 1:])
            # In units of the friction coefficients, the cone's section is a ball.
            pull = friction * (linalg.times(mobility, force) - slip)
            scaled = _least_within_ball(
                friction[:, None] * mobility * friction, pull, normal_force[k]
            )
            change = materialize(going * (friction * scaled - force))
            gain = sweep.gain - contract(change, slip + linalg.times(mobility, change) / 2)
            forces = jax.lax.dynamic_update_slice_in_dim(sweep.forces, force + change, k * axes, 0)
            return _Sweep(sweep.qacc + contract(responses, change), forces, gain)

        return jax.lax.fori_loop(0, slots.used, relax, sweep)

    return run


def _least_within_ball(matrix: Array, pull: Array, radius: Array) -> Array:
    """Minimises x·matrix·x / 2 - pull·x over |x| <= radius, by Newton's method on 1 / |x|."""
    identity = np.eye(len(pull))[..., None]
    # Axes that a contact lacks stay 0, and the ridge serves one that cannot slip every way.
    ridge = 1000 * jnp.finfo(pull.dtype).eps * total(total(identity * matrix))
    matrix = materialize(matrix + identity * jnp.where(matrix <= 0, 1, ridge))

    def tighten(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        multiplier, _ = carry
        shifted = matrix + identity * multiplier
        x = materialize(linalg.solve(shifted, pull))
        length, softness = vec.norm(x), contract(x, linalg.solve(shifted, x))
        step = (length / jnp.maximum(radius, vec.TINY) - 1) * length**2 / softness
        return multiplier + jnp.where((length > radius) & (radius > vec.TINY), step, 0), x

    _, x = jax.lax.fori_loop(0, _CONE_ITERATIONS, tighten, (jnp.zeros_like(radius), pull))
    return x * jnp.minimum(1, jnp.maximum(radius, 0) / jnp.maximum(vec.norm(x), vec.TINY))
