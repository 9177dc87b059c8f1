"""D = -∂f/∂v of the smooth forces f, for the integrators that are implicit in velocity."""

import functools
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.arrays import sparse_product
from mjxctrl.physics.engine.math.linalg import Symmetric
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Vector, dot
from mjxctrl.physics.engine.math.spatial import cross_force, cross_motion
from mjxctrl.physics.engine.math.tree_sums import over_subtrees
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth import actuation, fluid, passive
from mjxctrl.physics.engine.types import Dynamics, Motion
from mjxctrl.physics.fields import Array


def joint_damping(m: Model, qvel: Array) -> Array:
    """(nv, L), or `ZERO`: the diagonal that the joints' dampers give."""
    return _damping(lambda x: passive.joint_dampers(m, x), qvel)


def add_damping(m: Model, now: Dynamics, matrix: Symmetric, scale: float) -> Symmetric:
    """Adds `scale` times the D of joints, tendons and actuators.

    As in C, one that spans two branches of the tree is left out, and so is integrated explicitly.
    """
    motion, drive, tree = now.motion, now.actuation.transmission, m.tree
    diagonal = joint_damping(m, motion.state.qvel) + np.zeros((m.nv, 1))
    terms = []
    tendons = _damping(lambda x: passive.tendon_force(m, motion, x), motion.tendons.ten_velocity)
    if tendons is not ZERO:
        terms.append((motion.tendons.ten_J, tendons, tree.tendon_dofs))
    if (feels := actuation.feels_velocity(m)).any():
        actuators = actuation.damping(m, motion.state, now.actuation)
        terms.append((drive.actuator_moment, actuators, tree.actuator_dofs & feels[:, None]))

    for jacobian, damping, dofs in terms:
        single = dofs & (dofs.sum(1) == 1)[:, None]
        squares = jacobian.swapaxes(0, 1) ** 2 * single.T[..., None]
        diagonal = diagonal + sparse_product(squares, single.T, damping)
        if (wide := tree.on_one_branch(dofs) & (dofs.sum(1) > 1)).any():
            matrix = matrix.plus_outer(jacobian[wide], jacobian[wide] * scale * damping[wide, None])
    return matrix.plus_diagonal(scale * diagonal)


def of_fluid(m: Model, motion: Motion, dofs: np.ndarray) -> Array:
    """(k, n, n, L), or `ZERO`: the fluid's D among each of k sets of n `dofs`."""
    if not fluid.is_present(m) or passive.is_off(m):
        return ZERO
    cvel = motion.velocities.cvel

    def forces(cvel: Array) -> Array:
        return jnp.stack(jnp.broadcast_arrays(*fluid.body_forces(m, motion, Vector.split(cvel))), 1)

    def column(axis: Array) -> Array:
        return -jax.jvp(forces, (cvel,), (jnp.broadcast_to(axis, cvel.shape),))[1]

    columns = jax.vmap(column)(jnp.eye(6)[..., None])
    return _projected(m, motion, dofs, [Vector.split(x) for x in columns])


def of_bias(m: Model, now: Dynamics, dofs: np.ndarray) -> Array:
    """As `of_fluid`, for the Coriolis, centripetal and gyroscopic forces.

    Dof j changes the force on a body that it moves by I u + A S, where S is the dof's motion,
    u = Ṡ + vⱼ x S, and A x = I (x x v) + x x* I v + v x* I x.
    """
    velocities, inertia, tree = now.motion.velocities, now.inertia.of_body, m.tree
    velocity, subspace = velocities.of_body, velocities.motion_subspace
    momentum = inertia.multiply(velocity)
    columns = [
        inertia.multiply(cross_motion(x, velocity))
        + cross_force(x, momentum)
        + cross_force(velocity, inertia.multiply(x))
        for x in (Vector.split(np.ones((m.nbody, 1, 1)) * axis[:, None]) for axis in np.eye(6))
    ]
    rate = now.bias.subspace_rate + cross_motion(velocities.after_dof[tree.last_of_joint], subspace)
    composite = over_subtrees(m, inertia).take(m.dof_bodyid)
    lower = _outer(composite.multiply(subspace), rate, dofs)
    upper = _outer(subspace, composite.multiply(rate), dofs)
    return _by_depth(m, dofs, lower, upper) + _projected(m, now.motion, dofs, columns)


def _damping(force: Callable[[Array], Array], velocity: Array) -> Array:
    """For forces that each depend on their own velocity alone. `ZERO` if there are none."""
    if force(velocity) is ZERO:
        return ZERO
    return -jax.jvp(force, (velocity,), (jnp.ones_like(velocity),))[1]


def _projected(m: Model, motion: Motion, dofs: np.ndarray, columns: list[Vector]) -> Array:
    """Sᵢᵀ (Σ A) Sⱼ, over the bodies that both dofs move, given the columns of each body's A."""
    subspace = motion.velocities.motion_subspace
    columns = [x[m.dof_bodyid] for x in over_subtrees(m, columns)]
    left = Vector(dot(subspace, x) for x in columns)
    right = functools.reduce(operator.add, map(operator.mul, columns, subspace))
    return _by_depth(m, dofs, _outer(left, subspace, dofs), _outer(subspace, right, dofs))


def _outer(a: Vector, b: Vector, dofs: np.ndarray) -> Array:
    return dot(a[dofs[:, :, None]], b[dofs[:, None]]) + jnp.zeros(())


def _by_depth(m: Model, dofs: np.ndarray, lower: Array, upper: Array) -> Array:
    """`lower` where dof i descends from dof j, and `upper` where j descends from i."""
    descends = m.tree.dof_lineage[dofs[:, :, None], dofs[:, None], None]
    return jnp.where(descends, lower, jnp.where(descends.swapaxes(1, 2), upper, 0))
