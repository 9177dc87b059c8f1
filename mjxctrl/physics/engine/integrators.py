"""The integrators: Euler, implicit, implicitfast and RK4."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import quaternions
from mjxctrl.physics.engine.math.arrays import collapse, replace_rows
from mjxctrl.physics.engine.math.linalg import Symmetric, solve_unsymmetric
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Vector
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth import derivatives
from mjxctrl.physics.engine.smooth.actuation import next_activation
from mjxctrl.physics.engine.types import Dynamics, Forces, State, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import as_one_kernel, materialize

_DISABLE, _INTEGRATOR = mujoco.mjtDisableBit, mujoco.mjtIntegrator


class _Rates(NamedTuple):
    qvel: Array
    qacc: Array
    act_dot: Array


class _Stages(NamedTuple):
    """Of Runge-Kutta, so far."""

    kept: Forces
    last: _Rates
    mean: _Rates
    actuator_length: Array


@stage
def euler(m: Model, now: Dynamics) -> State:
    """Semi-implicit Euler, with the velocity from (M + h D) Δv = h M qacc."""
    state, qacc = now.motion.state, now.solution.qacc
    is_undamped = m.disables(_DISABLE.mjDSBL_EULERDAMP) or (
        derivatives.joint_damping(m, state.qvel) is ZERO
    )
    if m.opt.integrator != int(_INTEGRATOR.mjINT_EULER) or not is_undamped:
        qacc = as_one_kernel(lambda: _IMPLICIT[m.opt.integrator](m, now))
    qvel = state.qvel + m.opt.timestep * qacc
    rates = _Rates(qvel, qacc, now.actuation.act_dot)
    after = _advance(m, state, rates, now.actuation.transmission.actuator_length)
    return after._replace(qvel=qvel, qacc_warmstart=now.solution.qacc)


def _implicit_in_joint_damping(m: Model, now: Dynamics) -> Array:
    mass, damping = now.inertia.mass_matrix, derivatives.joint_damping(m, now.motion.state.qvel)
    damped = mass.for_solving().plus_diagonal(m.opt.timestep * damping)
    return damped.solve(mass.multiply(now.solution.qacc))


def _implicit(m: Model, now: Dynamics) -> Array:
    """D has every smooth force."""
    mass = now.inertia.mass_matrix
    damped = derivatives.add_damping(m, now, mass, m.opt.timestep)
    return _unsymmetric(m, now, damped, mass.multiply(now.solution.qacc), np.arange(m.nv)[None])


def _implicit_fast(m: Model, now: Dynamics) -> Array:
    """D is made symmetric and lacks the bias forces, but for a lone free body."""
    mass, timestep, lone = now.inertia.mass_matrix, m.opt.timestep, m.tree.lone_free_dofs
    damped = matrix = derivatives.add_damping(m, now, mass, timestep)
    if (fluid := derivatives.of_fluid(m, now.motion, np.arange(m.nv)[None])[0]) is not ZERO:
        matrix = damped.plus(timestep * (fluid + fluid.swapaxes(0, 1)) / 2)
    force = mass.multiply(now.solution.qacc)
    qacc = matrix.solve(force)
    return (
        replace_rows(qacc, lone, _unsymmetric(m, now, damped, force, lone)) if lone.size else qacc
    )


def _unsymmetric(
    m: Model, now: Dynamics, damped: Symmetric, force: Array, dofs: np.ndarray
) -> Array:
    """The accelerations of k sets of `dofs`, (k, n), none of which is coupled to another dof."""
    rest = derivatives.of_bias(m, now, dofs) + derivatives.of_fluid(m, now.motion, dofs)
    matrix = damped.entries()[dofs[:, :, None], dofs[:, None]] + m.opt.timestep * rest
    return collapse(solve_unsymmetric(matrix, force[dofs]))


_IMPLICIT = {
    int(_INTEGRATOR.mjINT_EULER): _implicit_in_joint_damping,
    int(_INTEGRATOR.mjINT_IMPLICIT): _implicit,
    int(_INTEGRATOR.mjINT_IMPLICITFAST): _implicit_fast,
}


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

    def add_stage(i: Array, carry: _Stages) -> _Stages:
        (kept, rates, mean, _), offset = carry, offsets[i]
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
        mean = jax.tree.map(lambda x, y: x + weights[i] * y, mean, rates)
        return _Stages(kept, rates, mean, now.actuation.transmission.actuator_length)

    zero = jax.tree.map(jnp.zeros_like, _Rates(start.qvel, start.qvel, start.act))
    none = _Stages(kept, zero, zero, jnp.zeros_like(start.ctrl))
    kept, _, mean, actuator_length = jax.lax.fori_loop(0, 4, add_stage, none)
    after = _advance(m, start, mean, actuator_length)
    qvel = start.qvel + m.opt.timestep * mean.qacc
    return after._replace(qvel=qvel, qacc_warmstart=kept.qacc), kept._replace(qacc=mean.qacc)


def _advance(m: Model, state: State, rates: _Rates, actuator_length: Array) -> State:
    """The time, the positions and the activations, one timestep on."""
    act = next_activation(m, state.act, rates.act_dot, actuator_length)
    qpos = integrate_positions(m, state.qpos, m.opt.timestep * rates.qvel)
    return state._replace(time=state.time + m.opt.timestep, qpos=qpos, act=act)


def integrate_positions(m: Model, qpos: Array, displacement: Array) -> Array:
    """C's mj_integratePos, by a `displacement` of (nv, L). A quaternion turns in its own frame."""
    if not m.tree.has_quat.any():
        return qpos + displacement
    quats, spins = m.tree.quat_indices
    plain_q, plain_v = np.delete(np.arange(m.nq), quats), np.delete(np.arange(m.nv), spins)
    angle = jnp.maximum(vec.norm(displacement[spins]), vec.TINY)  # Keeps the slope at rest.
    axis = materialize(vec.scale(displacement[spins], 1 / angle))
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
