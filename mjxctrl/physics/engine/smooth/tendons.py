"""Tendons: their lengths and moment arms, which are MJX's own stage, and their armature."""

import jax.numpy as jnp
import numpy as np
from mujoco import mjx
from mujoco.mjx._src import smooth

from mjxctrl.physics.engine.math import dense_vectors as vec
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
from mjxctrl.physics.model import wraps


@stage
def tendon(m: Model, state: State, poses: Poses, velocities: Velocities) -> Tendons:
    jacobian: Array = jnp.zeros((m.ntendon, *state.qvel.shape))
    length = jacobian[:, 0]
    if m.ntendon:
        (_, (length, jacobian)), *others = routes(
            m, (state, poses, velocities), "ten_length", "ten_J"
        )
        first_length, first_jacobian = length, jacobian
        for weight, (other_length, other_jacobian) in others:
            length = length + weight * (other_length - first_length)
            jacobian = jacobian + weight[:, None] * (other_jacobian - first_jacobian)
    return Tendons(length, jacobian, contract(jacobian, state.qvel, -2))


def routes(
    m: Model, inputs: tuple[State, Poses, Velocities], *results: str
) -> list[tuple[Array, list[Array]]]:
    """These results of MJX's stage, with each tendon's weight, (ntendon, L), in their true sum.

    A tendon passes through a geom whose side site is inside it, which MJX settles while tracing.
    So the first route is as in the reference pose, and each other changes one wrap of a tendon.
    """
    state, poses, _ = inputs
    empty = jnp.zeros((m.ntendon, *state.qvel.shape))

    def route(inside: np.ndarray) -> list[Array]:
        def run(model: mjx.Model, data: mjx.Data) -> mjx.Data:
            return mjx.tendon(model.tree_replace({"_impl.is_wrap_inside": inside}), data)

        return run_mjx(m, run, inputs, *results, ten_length=empty[:, 0], ten_J=empty)

    at_first, others = wraps.wraps_inside(m.compiled), []
    for sides in wraps.moving_side_sites(m.compiled):
        distance = vec.norm(poses.site_xpos[sides.sites] - poses.geom_xpos[sides.geoms])
        has_crossed = (distance < m.geom_size[sides.geoms, 0]) != at_first[sides.wraps, None]
        weight = empty[:, 0].at[sides.tendons].set(has_crossed.astype(empty.dtype))
        others.append((weight, route(at_first ^ np.isin(np.arange(len(at_first)), sides.wraps))))
    rest = np.ones((m.ntendon, 1)) - sum(weight for weight, _ in others)
    return [(rest, route(at_first)), *others]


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
