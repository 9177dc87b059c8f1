"""Tendons, springs, fluids and actuators. These are MJX's own stages."""

import jax.numpy as jnp
from mujoco import mjx

from mjxctrl.physics.engine.types import Array, Data, Model, contract, run_mjx
from mjxctrl.physics.transforms.fusion import materialize


def tendons(m: Model, d: Data) -> None:
    d.ten_J = jnp.zeros((m.ntendon, *d.qvel.shape))
    d.ten_length = d.ten_J[:, 0]
    if m.ntendon:
        run_mjx(m, d, mjx.tendon, "ten_length", "ten_J")
    d.ten_velocity = contract(d.ten_J, d.qvel, -2)


def transmission(m: Model, d: Data) -> None:
    run_mjx(m, d, _transmit, "actuator_length", "actuator_velocity")


def implicit_inertia(m: Model, d: Data) -> Array:
    """M less the timestep times the derivative of `qfrc_smooth` by `qvel`, for implicitfast."""

    def differentiate(model: mjx.Model, data: mjx.Data) -> mjx.Data:
        derivative, implicit = mjx.deriv_smooth_vel(model, _transmit(model, data)), data._impl.M
        if derivative is not None:  # C keeps only the entries that M itself has.
            implicit -= (
                model.opt.timestep * derivative * (m.tree.dof_lineage | m.tree.dof_lineage.T)
            )
        return data.tree_replace({"_impl.M": implicit})

    scratch = Data(**vars(d))
    run_mjx(m, scratch, differentiate, "M")
    return scratch.M


def smooth_forces(m: Model, d: Data) -> None:
    """`qfrc_smooth`: every force but the constraints'. A lane that is `held` has no actuation."""
    if m.may_be_nonzero("tendon_armature"):
        run_mjx(m, d, mjx.tendon_armature, "M")
        run_mjx(m, d, mjx.tendon_bias, "qfrc_bias")
    run_mjx(m, d, mjx.passive, "qfrc_passive", "qfrc_gravcomp")
    run_mjx(m, d, _actuate, "qfrc_actuator", "actuator_force", "act_dot", "actuator_length")
    d.qfrc_actuator, d.actuator_force = (
        jnp.where(d.held, 0, x) for x in (d.qfrc_actuator, d.actuator_force)
    )
    d.qfrc_smooth = materialize(d.qfrc_passive - d.qfrc_bias + d.qfrc_actuator + d.qfrc_applied)


def _transmit(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    # MJX leaves these as they are where there is nothing to compute.
    data = data.replace(actuator_length=jnp.zeros(model.nu), actuator_force=jnp.zeros(model.nu))
    data = data.tree_replace({"_impl.actuator_moment": jnp.zeros((model.nu, model.nv))})
    data = mjx.transmission(model, data)
    return data.tree_replace({"_impl.actuator_velocity": data._impl.actuator_moment @ data.qvel})


def _actuate(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    return mjx.fwd_actuation(model, _transmit(model, data))
