"""Tendons: their lengths and moment arms, which are MJX's own stage, and their armature."""

import jax.numpy as jnp
from mujoco import mjx
from mujoco.mjx._src import smooth

from mjxctrl.physics.engine.math.arrays import contract, sparse_product
from mjxctrl.physics.engine.mjx_stages import run_mjx
from mjxctrl.physics.engine.model import Model, may_be_nonzero
from mjxctrl.physics.engine.smooth import reflected
from mjxctrl.physics.engine.types import (
    Bias,
    Inertia,
    Motion,
    Poses,
    State,
    Tendons,
    Velocities,
    stage,
)
from mjxctrl.physics.fields import Array


@stage
def tendon(m: Model, state: State, poses: Poses, velocities: Velocities) -> Tendons:
    jacobian: Array = jnp.zeros((m.ntendon, *state.qvel.shape))
    length = jacobian[:, 0]
    if m.ntendon:
        length, jacobian = route(m, (state, poses, velocities), "ten_length", "ten_J")
    return Tendons(length, jacobian, contract(jacobian, state.qvel, -2))


def route(m: Model, inputs: tuple[State, Poses, Velocities], *results: str) -> list[Array]:
    """These results of MJX's stage."""
    jacobian = jnp.zeros((m.ntendon, *inputs[0].qvel.shape))
    return run_mjx(m, mjx.tendon, inputs, *results, ten_length=jacobian[:, 0], ten_J=jacobian)


def joint_forces(m: Model, tendons: Tendons, force: Array) -> Array:
    """(nv, L): what a force along each tendon comes to."""
    return sparse_product(jnp.swapaxes(tendons.ten_J, 0, 1), m.tree.tendon_dofs.T, force)


def armature(m: Model) -> Array:
    return m.tendon_armature + reflected.on_tendons(m, m.actuator_armature)


@stage
def add_armature(m: Model, motion: Motion, inertia: Inertia, bias: Bias) -> tuple[Inertia, Bias]:
    """C leaves out the inertia that would couple two branches of the tree."""
    if not m.ntendon or not may_be_nonzero(mass := armature(m)):
        return inertia, bias

    def accelerate(model: mjx.Model, data: mjx.Data) -> mjx.Data:
        return data.replace(ten_length=smooth.tendon_dot(model, data) @ data.qvel)

    jacobian = motion.tendons.ten_J
    added = contract(jacobian[:, :, None], jacobian * mass[:, None])
    (acceleration,) = run_mjx(m, accelerate, (motion,), "ten_length", cdof_dot=bias.cdof_dot)
    qfrc_bias = bias.qfrc_bias + joint_forces(m, motion.tendons, mass * acceleration)
    return (
        inertia._replace(mass_matrix=inertia.mass_matrix.plus(added * m.tree.coupled[..., None])),
        bias._replace(qfrc_bias=qfrc_bias, tendon_acceleration=acceleration),
    )
