"""The actuators' activations and forces: C's mj_fwdActuation."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import by_kind, numpy_for, sparse_product
from mjxctrl.physics.engine.model import Model, may_hold
from mjxctrl.physics.engine.smooth import muscles
from mjxctrl.physics.engine.smooth.transmission import joint_forces
from mjxctrl.physics.engine.types import Actuation, Passive, State, Transmission, stage
from mjxctrl.physics.fields import Array

_DISABLE, _TRN = mujoco.mjtDisableBit, mujoco.mjtTrn
_DYN, _GAIN, _BIAS = mujoco.mjtDyn, mujoco.mjtGain, mujoco.mjtBias


@stage
def actuation(
    m: Model, state: State, drive: Transmission, passive: Passive, actuated: Array
) -> Actuation:
    """Lanes that are not `actuated` get no force."""
    force: Array = jnp.zeros_like(state.ctrl)
    act_dot: Array = jnp.zeros_like(state.act)
    if m.disables(_DISABLE.mjDSBL_ACTUATION):
        return Actuation(drive, force, jnp.zeros_like(state.qvel), act_dot)
    qfrc = passive.qfrc_gravcomp * m.jnt_actgravcomp[m.dof_jntid, None]
    if m.nu:
        act_dot = _activation_rates(m, state)
        force = _force(m, _input(m, state, drive, act_dot), drive, drive.actuator_velocity)
        force = _clip(
            _within_tendon_limits(m, force), m.actuator_forcelimited, m.actuator_forcerange
        )
        qfrc = qfrc + joint_forces(m, drive.actuator_moment, force)
    qfrc = _clip(qfrc, m.jnt_actfrclimited[m.dof_jntid], m.jnt_actfrcrange[m.dof_jntid])
    return Actuation(drive, jnp.where(actuated, force, 0), jnp.where(actuated, qfrc, 0), act_dot)


def next_activation(m: Model, act: Array, act_dot: Array, length: Array) -> Array:
    """One timestep on. A servo's setpoint stays within half a turn of its `length`."""
    if not m.na or m.disables(_DISABLE.mjDSBL_ACTUATION):
        return act
    (ids,) = np.nonzero(m.actuator_actadr >= 0)
    act = _advanced(m, ids, act, act_dot * _is_enabled(m)[ids])
    return _nearest_setpoint(m, ids, act, length[ids])


def damping(m: Model, state: State, now: Actuation) -> Array:
    """(nu, L): -∂force/∂velocity, which is zero for an actuator at any limit of force."""
    drive = now.transmission
    signal, velocity = _input(m, state, drive, now.act_dot), drive.actuator_velocity
    force, slope = jax.jvp(
        lambda x: _force(m, signal, drive, x), (velocity,), (jnp.ones_like(velocity),)
    )
    clipped = _at_limit(now.actuator_force, m.actuator_forcelimited, m.actuator_forcerange)
    saturated = clipped
    if (limited := m.jnt_actfrclimited[m.dof_jntid]).any():
        at_limit = _at_limit(now.qfrc_actuator, limited, m.jnt_actfrcrange[m.dof_jntid])
        saturated = saturated | _any_driven(m.tree.driven_dofs, at_limit)
    if m.tendon_actfrclimited.any():
        # The final forces decide. Where none is clipped, those before scaling do, with no rounding.
        is_clipped = on_tendons(m, clipped.astype(force.dtype)) > 0
        total = jnp.where(is_clipped, on_tendons(m, now.actuator_force), on_tendons(m, force))
        at_limit = _at_limit(total, m.tendon_actfrclimited, m.tendon_actfrcrange)
        saturated = saturated | _any_driven(m.tree.driven_tendons, at_limit)
    return jnp.where(saturated, 0, -slope)


def feels_velocity(m: Model) -> np.ndarray:
    """(nu,): whose force may depend on its velocity."""
    by_gain = (m.actuator_gaintype == int(_GAIN.mjGAIN_AFFINE)) & may_hold(
        m.actuator_gainprm[:, 2] != 0
    )
    by_bias = (m.actuator_biastype == int(_BIAS.mjBIAS_AFFINE)) & may_hold(
        m.actuator_biasprm[:, 2] != 0
    )
    feels = by_gain | by_bias | (m.actuator_gaintype == int(_GAIN.mjGAIN_MUSCLE))
    return feels & (not m.disables(_DISABLE.mjDSBL_ACTUATION))


def on_tendons(m: Model, force: Array) -> Array:
    """(ntendon, L): the sum of each tendon's actuators' forces."""
    drives = m.tree.driven_tendons
    return sparse_product(drives[..., None], drives, force)


def _controls(m: Model, state: State) -> Array:
    is_limited = m.actuator_ctrllimited & (not m.disables(_DISABLE.mjDSBL_CLAMPCTRL))
    return _clip(state.ctrl, is_limited, m.actuator_ctrlrange)


def _activation_rates(m: Model, state: State) -> Array:
    if not m.na:
        return jnp.zeros_like(state.act)
    (stateful,) = np.nonzero(m.actuator_actadr >= 0)
    controls = _controls(m, state)

    def rate(kind: int, places: np.ndarray) -> Array:
        ids, act = stateful[places], state.act[places]
        if kind == int(_DYN.mjDYN_INTEGRATOR):
            return controls[ids]
        if kind == int(_DYN.mjDYN_MUSCLE):
            return muscles.activation_rate(m, ids, controls[ids], act)
        return (_nearest_setpoint(m, ids, controls[ids], act) - act) / _time_constant(m, ids)

    return by_kind(m.actuator_dyntype[stateful], rate)


def _advanced(m: Model, ids: np.ndarray, act: Array, act_dot: Array) -> Array:
    step: Array | float = m.opt.timestep
    if (is_exact := m.actuator_dyntype[ids, None] == int(_DYN.mjDYN_FILTEREXACT)).any():
        tau = _time_constant(m, ids)
        step = numpy_for(tau).where(is_exact, -tau * numpy_for(tau).expm1(-step / tau), step)
    return _clip(act + step * act_dot, m.actuator_actlimited[ids], m.actuator_actrange[ids])


def _input(m: Model, state: State, drive: Transmission, act_dot: Array) -> Array:
    """What the gain multiplies: the activation if there is one, and else the control."""
    signal, is_stateful = _controls(m, state), m.actuator_actadr >= 0
    if m.na:
        act, (ids,) = state.act, np.nonzero(is_stateful)
        if (is_early := m.actuator_actearly[ids, None]).any():
            act = jnp.where(is_early, _advanced(m, ids, act, act_dot), act)
        signal = jnp.where(is_stateful[:, None], act[m.actuator_actadr * is_stateful], signal)
    return _nearest_setpoint(m, np.arange(m.nu), signal, drive.actuator_length)


def _force(m: Model, signal: Array, drive: Transmission, velocity: Array) -> Array:
    length = drive.actuator_length

    def affine(parameters: Array, ids: np.ndarray) -> Array:
        constant, by_length, by_velocity = vec.parts(parameters[ids, :3])
        return constant + by_length * length[ids] + by_velocity * velocity[ids]

    def gain(kind: int, ids: np.ndarray) -> Array:
        if kind == int(_GAIN.mjGAIN_MUSCLE):
            return muscles.active_force(m, ids, length[ids], velocity[ids])
        is_fixed = kind == int(_GAIN.mjGAIN_FIXED)
        return m.actuator_gainprm[ids, 0] if is_fixed else affine(m.actuator_gainprm, ids)

    def bias(kind: int, ids: np.ndarray) -> Array:
        if kind == int(_BIAS.mjBIAS_MUSCLE):
            return muscles.passive_force(m, ids, length[ids])
        is_none = kind == int(_BIAS.mjBIAS_NONE)
        return np.zeros((len(ids), 1)) if is_none else affine(m.actuator_biasprm, ids)

    force = by_kind(m.actuator_gaintype, gain) * signal + by_kind(m.actuator_biastype, bias)
    return force * _is_enabled(m) if m.opt.disableactuator else force


def _within_tendon_limits(m: Model, force: Array) -> Array:
    """A tendon's actuators are scaled down together."""
    drives = m.tree.driven_tendons & m.tendon_actfrclimited[:, None]
    if not drives.any():
        return force
    wanted = on_tendons(m, force)
    allowed = _clip(wanted, m.tendon_actfrclimited, m.tendon_actfrcrange)
    is_cut = (allowed != wanted) & (wanted != 0)
    scale = jnp.where(is_cut, allowed / jnp.where(is_cut, wanted, 1), 1)
    return jnp.where(drives.any(0)[:, None], force * scale[drives.argmax(0)], force)


def _nearest_setpoint(m: Model, ids: np.ndarray, setpoint: Array, length: Array) -> Array:
    """A servo that turns a ball joint, or a site against another, goes the short way round."""
    kind, reference = m.actuator_trntype[ids], m.actuator_trnid[ids, 1]
    on_ball = m.tree.driven_dofs[:, ids].sum(0) == 3
    is_servo = (on_ball | ((kind == int(_TRN.mjTRN_SITE)) & (reference >= 0))) & (
        (m.actuator_gaintype[ids] == int(_GAIN.mjGAIN_FIXED))
        & (m.actuator_biastype[ids] == int(_BIAS.mjBIAS_AFFINE))
        & (m.actuator_dyntype[ids] != int(_DYN.mjDYN_MUSCLE))
    )
    if not is_servo.any():
        return setpoint
    first, second = (vec.norm(m.actuator_gear[ids, i : i + 3]) for i in (0, 3))
    period = 2 * np.pi * jnp.where(on_ball[:, None], first, second * (first == 0))
    wraps = is_servo[:, None] & (m.actuator_gainprm[ids, 0] == -m.actuator_biasprm[ids, 1])
    wraps = wraps & (period > 0)
    turns = jax.lax.round((setpoint - length) / jnp.where(wraps, period, 1))
    return setpoint - jnp.where(wraps, period * turns, 0)


def _time_constant(m: Model, ids: np.ndarray) -> Array:
    return numpy_for(m.actuator_dynprm).maximum(m.actuator_dynprm[ids, 0], mujoco.mjMINVAL)


def _is_enabled(m: Model) -> np.ndarray:
    disabled = [group for group in range(31) if m.opt.disableactuator >> group & 1]
    return ~np.isin(m.actuator_group, disabled)[:, None]


def _clip(x: Array, is_limited: np.ndarray, limits: Array) -> Array:
    if not is_limited.any():
        return x
    unlimited = np.array([[-np.inf], [np.inf]])
    limits = numpy_for(limits).where(is_limited[:, None, None], limits, unlimited)
    return jnp.clip(x, *vec.parts(limits))


def _at_limit(x: Array, is_limited: np.ndarray, limits: Array) -> Array:
    return is_limited[:, None] & ((x <= limits[:, 0]) | (x >= limits[:, 1]))


def _any_driven(drives: np.ndarray, flags: Array) -> Array:
    """For each actuator, the flag of the dof or the tendon that it drives."""
    return flags[drives.argmax(0)] & drives.any(0, keepdims=True).T
