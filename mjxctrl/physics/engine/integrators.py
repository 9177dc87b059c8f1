"""Advances the state by one timestep: Euler with implicit damping, implicitfast, and RK4."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import linalg, sparse_vectors
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.engine.smooth import forces
from mjxctrl.physics.engine.types import Array, Data, Model, run_mjx
from mjxctrl.physics.fields import FORCES, INPUTS, Fields
from mjxctrl.physics.transforms.fusion import as_one_kernel, materialize

_INTEGRATOR = mujoco.mjtIntegrator

Forward = Callable[[Fields, Array], Data]
"""The forward dynamics of an integration state. Told whether it is the step's own start."""

_ADVANCED = ("time", "qpos", "qvel", "act", "qacc_warmstart")
CARRIED = (*INPUTS, *FORCES, "sensordata", "status", "held")


def advance(m: Model, state: Fields, forward: Forward, stays: Array = False) -> Fields:
    """The `CARRIED` fields one timestep on. A lane that is `held`, or `stays`, does not move."""
    is_rk4 = m.opt.integrator == int(_INTEGRATOR.mjINT_RK4)
    after = (_runge_kutta if is_rk4 else _euler)(m, state, forward)
    still = state["held"] | stays
    return after | {name: jnp.where(still, state[name], after[name]) for name in _ADVANCED}


def _euler(m: Model, state: Fields, forward: Forward) -> Fields:
    d = forward(state, True)
    qvel = d.qvel + m.opt.timestep * _implicit_acceleration(m, d)
    return d.select(CARRIED) | _finish(m, d, qvel, qvel) | {"qacc_warmstart": d.qacc}


def _implicit_acceleration(m: Model, d: Data) -> Array:
    if m.opt.integrator == int(_INTEGRATOR.mjINT_IMPLICITFAST):
        extra = forces.implicit_inertia(m, d) - d.M
    elif m.may_be_nonzero("dof_damping") and not m.disables("EULERDAMP", "DAMPER"):
        extra = np.eye(m.nv)[..., None] * (m.opt.timestep * m.dof_damping)
    else:
        return d.qacc
    return as_one_kernel(lambda: linalg.solve(d.M + extra, linalg.times(d.M, d.qacc)))


def _runge_kutta(m: Model, start: Fields, forward: Forward) -> Fields:
    lead = jnp.array([[0], [0.5], [0.5], [1]]) * jnp.where(start["held"], 0, m.opt.timestep)
    weight = jnp.array([1, 2, 2, 1]) / 6

    def stage(i: Array, carry: tuple[Fields, Fields, Fields]) -> tuple[Fields, Fields, Fields]:
        latest, rates, mean = carry
        travel = lead[i] * rates["qvel"]
        trial = {
            "qpos": displace(m, start["qpos"], travel),
            "qvel": start["qvel"] + lead[i] * rates["qacc"],
            "act": start["act"] + lead[i] * rates["act_dot"],
            "time": start["time"] + lead[i],
        }
        d = forward(latest | trial, i == 0)
        rates = d.select(rates) | {"qvel": _rate_of_travel(m, travel, d.qvel)}
        return d.select(CARRIED), rates, jax.tree.map(lambda x, y: x + weight[i] * y, mean, rates)

    zero = jax.tree.map(
        jnp.zeros_like, {"qvel": start["qvel"], "qacc": start["qvel"], "act_dot": start["act"]}
    )
    latest, _, mean = jax.lax.fori_loop(0, 4, stage, (start, zero, zero))
    d = Data(**start | {"act_dot": mean["act_dot"], "actuator_length": start["actuator_force"] * 0})
    qvel = start["qvel"] + m.opt.timestep * mean["qacc"]
    results = {"qacc": mean["qacc"], "qacc_warmstart": latest["qacc"]}
    return latest | _finish(m, d, qvel, mean["qvel"]) | results


def _finish(m: Model, d: Data, qvel: Array, mean_qvel: Array) -> Fields:
    if m.na:
        run_mjx(m, d, mjx.euler, "act")  # For its exact filters and its clamping.
    qpos = displace(m, d.qpos, m.opt.timestep * mean_qvel)
    return {"time": d.time + m.opt.timestep, "qpos": qpos, "qvel": qvel, "act": d.act}


def displace(m: Model, qpos: Array, travel: Array) -> Array:
    """`qpos` moved by `travel`, (nv, L); a quaternion turns in its own frame."""
    if not m.tree.has_quat.any():
        return qpos + travel
    quats, spins = m.tree.quat_indices
    plain_q, plain_v = np.delete(np.arange(m.nq), quats), np.delete(np.arange(m.nv), spins)
    angle = vec.norm(travel[spins])
    turn = sparse_vectors.quat_about(Vector.split(materialize(vec.unit(travel[spins]))), angle)
    turned = sparse_vectors.quat_product(sparse_vectors.unit_quat(Vector.split(qpos[quats])), turn)
    turned = turned.stack(*angle.shape)
    moved = jnp.concatenate([qpos[plain_q] + travel[plain_v], jax.lax.collapse(turned, 0, 2)])
    return moved[np.argsort(np.append(plain_q, quats))]


def _rate_of_travel(m: Model, travel: Array, qvel: Array) -> Array:
    """How fast `travel` grows at `qvel`. Munthe-Kaas's term keeps rotations fourth order."""
    if not m.tree.has_quat.any():
        return qvel
    spins = m.tree.quat_indices[1]
    turned, spin = travel[spins], qvel[spins]
    angle = vec.norm(turned)
    safe = jnp.maximum(angle, 0.1)
    series = 1 / 12 + angle**2 / 720 + angle**4 / 30240
    factor = jnp.where(angle < 0.1, series, (1 - safe / 2 / jnp.tan(safe / 2)) / safe**2)
    swing = vec.cross(turned, spin)
    return qvel.at[spins].set(spin + swing / 2 + vec.scale(vec.cross(turned, swing), factor))
