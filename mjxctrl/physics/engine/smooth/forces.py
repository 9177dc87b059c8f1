"""Tendons, springs, fluids and actuators. These are MJX's own stages."""

import jax.numpy as jnp
from mujoco import mjx

from mjxctrl.physics.engine.math.arrays import contract
from mjxctrl.physics.engine.mjx_stages import run_mjx
from mjxctrl.physics.engine.model import Model, may_be_nonzero
from mjxctrl.physics.engine.types import (
    Actuation,
    Bias,
    Inertia,
    Motion,
    Passive,
    Poses,
    State,
    Tendons,
    Velocities,
    stage,
)
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model import conversion


@stage
def tendon(m: Model, state: State, poses: Poses, velocities: Velocities) -> Tendons:
    jacobian: Array = jnp.zeros((m.ntendon, *state.qvel.shape))
    length = jacobian[:, 0]
    if m.ntendon:
        blank = {"ten_length": length, "ten_J": jacobian}
        length, jacobian = run_mjx(
            m, mjx.tendon, (state, poses, velocities), "ten_length", "ten_J", **blank
        )
    return Tendons(length, jacobian, contract(jacobian, state.qvel, -2))


@stage
def tendon_armature(m: Model, motion: Motion, inertia: Inertia, bias: Bias) -> tuple[Inertia, Bias]:
    if not may_be_nonzero(m.tendon_armature):
        return inertia, bias
    jacobian = motion.tendons.ten_J
    mass = inertia.mass_matrix.plus_outer(jacobian, jacobian * m.tendon_armature[:, None])
    (qfrc_bias,) = run_mjx(m, mjx.tendon_bias, (motion, bias), "qfrc_bias")
    return inertia._replace(mass_matrix=mass), bias._replace(qfrc_bias=qfrc_bias)


@stage
def passive(m: Model, motion: Motion) -> Passive:
    return Passive(*run_mjx(m, mjx.passive, (motion,), *Passive._fields))


@stage
def actuation(m: Model, motion: Motion, passive: Passive, actuated: Array) -> Actuation:
    """Lanes that are not `actuated` get no force."""

    def actuate(model: mjx.Model, data: mjx.Data) -> mjx.Data:
        return mjx.fwd_actuation(model, transmit(model, data))

    length, force, qfrc, act_dot = run_mjx(m, actuate, (motion, passive), *Actuation._fields)
    return Actuation(length, jnp.where(actuated, force, 0), jnp.where(actuated, qfrc, 0), act_dot)


def velocity_derivative(m: Model, motion: Motion) -> Array:
    """(nv, nv, L): of the passive and actuator forces. C keeps only the entries that M has."""

    def differentiate(model: mjx.Model, data: mjx.Data) -> mjx.Data:
        derivative = mjx.deriv_smooth_vel(model, transmit(model, data))
        return data.tree_replace(
            {"_impl.M": jnp.zeros((m.nv, m.nv)) if derivative is None else derivative}
        )

    (derivative,) = run_mjx(m, differentiate, (motion,), "M")
    return derivative * (m.tree.dof_lineage | m.tree.dof_lineage.T)[..., None]


def transmit(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Gives MJX's data the actuators' lengths, moment arms and velocities."""
    # MJX leaves these as they are where there is nothing to compute.
    data = data.replace(actuator_length=jnp.zeros(model.nu), actuator_force=jnp.zeros(model.nu))
    data = data.tree_replace({"_impl.actuator_moment": jnp.zeros((model.nu, model.nv))})
    data = mjx.transmission(model, data)
    velocity = conversion.data_field(data, "actuator_moment") @ data.qvel
    return data.tree_replace({"_impl.actuator_velocity": velocity})
