"""Springs, dampers, gravity compensation, fluids and adhesion: C's mj_passive."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision.parameters import contact_parameters
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math import quaternions
from mjxctrl.physics.engine.math.arrays import collapse, contract, pick, replace_rows
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Vector
from mjxctrl.physics.engine.math.spatial import force_at
from mjxctrl.physics.engine.model import Model, may_be_nonzero, may_hold
from mjxctrl.physics.engine.smooth import fluid, jacobians, reflected, tendons
from mjxctrl.physics.engine.smooth.dynamics import joint_forces, origins
from mjxctrl.physics.engine.types import Contacts, Motion, Passive, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs

_DISABLE = mujoco.mjtDisableBit


@stage
def passive(m: Model, motion: Motion, pairs: Pairs, contacts: Contacts | None) -> Passive:
    state, none = motion.state, np.zeros((m.nv, 1))
    if is_off(m):
        return Passive(none, none)
    force = none + _joint_springs(m, state.qpos) + joint_dampers(m, state.qvel)
    if (tension := tendon_force(m, motion, motion.tendons.ten_velocity)) is not ZERO:
        force = force + tendons.joint_forces(m, motion.tendons, tension)
    if fluid.is_present(m):
        on_bodies = fluid.body_forces(m, motion, motion.velocities.of_body)
        force = force + joint_forces(m, motion.velocities, on_bodies)
    if contacts:
        force = force + _adhesion(m, motion, pairs, contacts)
    gravcomp = none + _gravity_compensation(m, motion)
    return Passive(force + gravcomp * ~m.jnt_actgravcomp[m.dof_jntid, None], gravcomp)


def is_off(m: Model) -> bool:
    """With springs and dampers both disabled, C computes no passive force of any kind."""
    return m.disables(_DISABLE.mjDSBL_SPRING) and m.disables(_DISABLE.mjDSBL_DAMPER)


def joint_dampers(m: Model, qvel: Array) -> Array:
    """(nv, L), or `ZERO`."""
    return _damper(m, m.dof_damping, m.dof_dampingpoly, reflected.on_dofs, qvel)


def tendon_force(m: Model, motion: Motion, velocity: Array) -> Array:
    """(ntendon, L), or `ZERO`: of the springs and dampers, at this velocity."""
    if not m.ntendon:
        return ZERO
    length, (shortest, longest) = motion.tendons.ten_length, vec.parts(m.tendon_lengthspring)
    stretch = length - jnp.clip(length, shortest, longest)
    spring = -(
        _polynomial([m.tendon_stiffness, *vec.parts(m.tendon_stiffnesspoly)], stretch) * stretch
    )
    spring = ZERO if m.disables(_DISABLE.mjDSBL_SPRING) else spring
    damper = _damper(m, m.tendon_damping, m.tendon_dampingpoly, reflected.on_tendons, velocity)
    is_spatial = m.tendon_type[:, None] == int(mujoco.mjtTendon.mjTENDON_SPATIAL)
    if not may_hold(is_cable := is_spatial & (shortest == 0) & (longest > 0)).any():
        return spring + damper
    spring, damper = (x + jnp.zeros_like(length) for x in (spring, damper))
    return jnp.where(is_cable, -_cable_tension(stretch, -spring, -damper), spring + damper)


def _cable_tension(stretch: Array, spring: Array, damper: Array) -> Array:
    """A cable only pulls: its damper takes off at most the spring's force, and adds twice that."""
    most = jnp.where(damper < 0, 1, 2) * spring
    is_taut = (stretch > 0) & (spring > 0)
    size = jnp.sqrt(jnp.where(is_taut, most**2 + damper**2, 1))
    return jnp.where(is_taut, spring + damper * most / jnp.maximum(size, vec.TINY), 0)


def _joint_springs(m: Model, qpos: Array) -> Array:
    stiffness = [m.jnt_stiffness, *vec.parts(m.jnt_stiffnesspoly)]
    if m.disables(_DISABLE.mjDSBL_SPRING) or not may_be_nonzero(*stiffness):
        return ZERO
    joint, tree = m.dof_jntid, m.tree
    stretch = size = (qpos - m.qpos_spring)[m.jnt_qposadr[joint] + tree.dof_rank]
    if any(may_be_nonzero(x[tree.has_quat]) for x in stiffness) and tree.has_quat.any():
        quats, spins = tree.quat_indices
        now = quaternions.normalize(Vector.split(qpos[quats]))
        turn = quaternions.difference(now, Vector.split(m.qpos_spring[quats]))
        stretch = replace_rows(stretch, spins, collapse(turn.stack(len(quats), qpos.shape[-1])))
        # A free or ball joint's spring stiffens with the length of its whole displacement.
        is_vector, first = tree.has_quat[joint, None], np.arange(m.nv) - tree.dof_rank % 3
        triple = np.minimum(first[:, None] + np.arange(3), m.nv - 1)
        squared = jnp.maximum(vec.dot(stretch[triple], stretch[triple]), vec.TINY**2)
        size = jnp.where(is_vector, jnp.sqrt(squared), stretch)
    return -(_polynomial([x[joint] for x in stiffness], size) * stretch)


def _damper(
    m: Model,
    linear: Array,
    higher: Array,
    reflect: Callable[[Model, Array], Array],
    velocity: Array,
) -> Array:
    if m.disables(_DISABLE.mjDSBL_DAMPER):
        return ZERO
    own, of_actuators = (
        [linear, *vec.parts(higher)],
        [m.actuator_damping, *vec.parts(m.actuator_dampingpoly)],
    )
    damping = [x + reflect(m, y) for x, y in zip(own, of_actuators, strict=True)]
    return -(_polynomial(damping, jnp.abs(velocity)) * velocity)


def _polynomial(coefficients: Sequence[Array], x: Array) -> Array:
    """`ZERO` if all the coefficients are known to be."""
    value = ZERO
    for coefficient in reversed(coefficients):
        value = value * x + (coefficient if may_be_nonzero(coefficient) else ZERO)
    return value


def _gravity_compensation(m: Model, motion: Motion) -> Array:
    if m.disables(_DISABLE.mjDSBL_GRAVITY) or not may_be_nonzero(m.body_gravcomp):
        return ZERO
    lift = Vector(-m.body_mass * m.body_gravcomp * x for x in m.gravity)
    offset = motion.poses.sparse.xipos - origins(m, motion.poses)
    return joint_forces(m, motion.velocities, force_at(offset, lift, jacobians.NOTHING))


def _adhesion(m: Model, motion: Motion, pairs: Pairs, contacts: Contacts) -> Array:
    if not may_be_nonzero(adhesion := contact_parameters(m, pairs).adhesion):
        return ZERO
    bodies = jacobians.contact_bodies(m, pairs, contacts.pair)
    normal = jacobians.at_contacts(m, motion, bodies, contacts.pos, contacts.frame[:, :1])[:, 0]
    return -contract(normal, jnp.where(contacts.filled, pick(adhesion, contacts.pair), 0))
