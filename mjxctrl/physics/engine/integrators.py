"""Advances the state by one timestep: Euler with implicit damping, implicitfast, and RK4."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import quaternions
from mjxctrl.physics.engine.math.arrays import collapse
from mjxctrl.physics.engine.math.linalg import Symmetric
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.engine.mjx_stages import run_mjx
from mjxctrl.physics.engine.model import Model, may_be_nonzero
from mjxctrl.physics.engine.smooth import forces
from mjxctrl.physics.engine.types import Dynamics, Forces, State, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import as_one_kernel, materialize

_DISABLE = mujoco.mjtDisableBit


class _Rates(NamedTuple):
    qvel: Array
    qacc: Array
    act_dot: Array


@stage
def euler(m: Model, now: Dynamics) -> State:
    """Semi-implicit, and implicit in the forces that `_implicit_mass` takes in."""
    state, mass, qacc = now.motion.state, now.inertia.mass_matrix, now.solution.qacc
    if implicit := _implicit_mass(m, now):
        qacc = as_one_kernel(lambda: implicit().solve(mass.multiply(now.solution.qacc)))
    qvel = state.qvel + m.opt.timestep * qacc
    rates = _Rates(qvel, qacc, now.actuation.act_dot)
    after = _advance(m, state, rates, now.actuation.actuator_length)
    return after._replace(qvel=qvel, qacc_warmstart=now.solution.qacc)


def _implicit_mass(m: Model, now: Dynamics) -> Callable[[], Symmetric] | None:
    """M - h ∂f/∂v, where f is joint damping, or under implicitfast every smooth force but bias."""
    mass, timestep = now.inertia.mass_matrix, m.opt.timestep
    if m.opt.integrator == int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST):
        derivative = forces.velocity_derivative(m, now.motion)
        return lambda: mass.plus(-timestep * derivative)
    is_off = m.disables(_DISABLE.mjDSBL_EULERDAMP, _DISABLE.mjDSBL_DAMPER)
    if may_be_nonzero(m.dof_damping) and not is_off:
        return lambda: mass.plus_diagonal(timestep * m.dof_damping)
    return None


@stage
def runge_kutta(
    m: Model,
    start: State,
    mask: Array,
    evaluate: Callable[[State, Array, Forces], tuple[Dynamics, Forces]],
    kept: Forces,
) -> tuple[State, Forces]:
    """`evaluate` is told whether its state is the `start`, where lanes outside the `mask` stay."""
    offsets = jnp.array([[0], [0.5], [0.5], [1]]) * jnp.where(mask, m.opt.timestep, 0)
    weights = jnp.array([1, 2, 2, 1]) / 6

    def add_stage(i: Array, carry: tuple[Forces, _Rates, _Rates]) -> tuple[Forces, _Rates, _Rates]:
        (kept, rates, mean), offset = carry, offsets[i]
        displacement = offset * rates.qvel
        trial = start._replace(
            time=start.time + offset,
            qpos=integrate_positions(m, start.qpos, displacement),
            qvel=start.qvel + offset * rates.qacc,
            act=start.act + offset * rates.act_dot,
        )
        now, kept = evaluate(trial, i == 0, kept)
        qvel = _rate_of_displacement(m, displacement, trial.qvel)
        rates = _Rates(qvel, now.solution.qacc, now.actuation.act_dot)
        return kept, rates, jax.tree.map(lambda x, y: x + weights[i] * y, mean, rates)

    zero = jax.tree.map(jnp.zeros_like, _Rates(start.qvel, start.qvel, start.act))
    kept, _, mean = jax.lax.fori_loop(0, 4, add_stage, (kept, zero, zero))
    after = _advance(m, start, mean, jnp.zeros_like(kept.actuator_force))
    qvel = start.qvel + m.opt.timestep * mean.qacc
    return after._replace(qvel=qvel, qacc_warmstart=kept.qacc), kept._replace(qacc=mean.qacc)


def _advance(m: Model, state: State, rates: _Rates, actuator_length: Array) -> State:
    """The time, the positions and the activations, one timestep on."""
    act = state.act
    if m.na:  # MJX's has the exact filters and the clamping.
        given = {"qacc": rates.qacc, "act_dot": rates.act_dot, "actuator_length": actuator_length}
        (act,) = run_mjx(m, mjx.euler, (state,), "act", **given)
    qpos = integrate_positions(m, state.qpos, m.opt.timestep * rates.qvel)
    return state._replace(time=state.time + m.opt.timestep, qpos=qpos, act=act)


def integrate_positions(m: Model, qpos: Array, displacement: Array) -> Array:
    """C's mj_integratePos, by a `displacement` of (nv, L). A quaternion turns in its own frame."""
    if not m.tree.has_quat.any():
        return qpos + displacement
    quats, spins = m.tree.quat_indices
    plain_q, plain_v = np.delete(np.arange(m.nq), quats), np.delete(np.arange(m.nv), spins)
    axis, angle = materialize(vec.unit(displacement[spins])), vec.norm(displacement[spins])
    rotation = quaternions.from_axis_angle(Vector.split(axis), angle)
    rotated = quaternions.multiply(quaternions.normalize(Vector.split(qpos[quats])), rotation)
    parts = (
        qpos[plain_q] + displacement[plain_v],
        collapse(rotated.stack(*angle.shape)),
    )
    return jnp.concatenate(parts)[np.argsort(np.append(plain_q, quats))]


def _rate_of_displacement(m: Model, displacement: Array, qvel: Array) -> Array:
    """How fast it grows at `qvel`. Munthe-Kaas's term keeps rotations fourth order."""
    if not m.tree.has_quat.any():
        return qvel
    spins = m.tree.quat_indices[1]
    rotation, angular = displacement[spins], qvel[spins]
    angle = vec.norm(rotation)
    safe = jnp.maximum(angle, 0.1)
    series = 1 / 12 + angle**2 / 720 + angle**4 / 30240
    factor = jnp.where(angle < 0.1, series, (1 - safe / 2 / jnp.tan(safe / 2)) / safe**2)
    bracket = vec.cross(rotation, angular)
    rate = angular + bracket / 2 + vec.scale(vec.cross(rotation, bracket), factor)
    return jnp.asarray(qvel).at[spins].set(rate)
