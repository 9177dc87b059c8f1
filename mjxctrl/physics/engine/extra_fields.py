"""The fields that are computed only for a task that asks. `fields.EXTRA` describes them."""

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import pick
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.sensors import loads
from mjxctrl.physics.engine.smooth import dynamics, tendons
from mjxctrl.physics.engine.types import Dynamics, Motion
from mjxctrl.physics.fields import Array, Fields, HostFields, empty_contacts


def of_motion(m: Model, motion: Motion) -> Fields:
    if not (wanted := {"cinert", "M", "qfrc_bias"}.intersection(m.extra_fields)):
        return {}
    state, poses, velocities, _ = motion
    inertia = dynamics.composite_rigid_body(m, poses, velocities)
    unpushed = state._replace(xfrc_applied=np.zeros((m.nbody, 6, 1)))
    bias = dynamics.newton_euler(m, unpushed, poses, velocities, inertia)
    inertia, bias = tendons.add_armature(m, motion, inertia, bias)
    tensor, first_moment, mass = inertia.of_body
    fields = {
        "cinert": Vector([*tensor, *first_moment, mass]).stack(m.nbody, state.lanes),
        "M": inertia.mass_matrix.entries(),
        "qfrc_bias": bias.qfrc_bias + jnp.zeros_like(state.qvel),
    }
    return {name: fields[name] for name in wanted}


def of_forces(m: Model, now: Dynamics) -> Fields:
    fields = _contact_list(now) if "contact" in m.extra_fields else {}
    if "cfrc_ext" in m.extra_fields:
        fields["cfrc_ext"] = loads.external_forces(m, now)
    if "qfrc_constraint" in m.extra_fields:
        needed = now.inertia.mass_matrix.multiply(now.solution.qacc)
        fields["qfrc_constraint"] = needed - now.qfrc_smooth
    if "substep_xpos" in m.extra_fields:
        fields["substep_xpos"] = now.motion.poses.xpos
    return fields


def no_forces(m: Model, slots: int, lanes: int) -> Fields:
    """Arrays like those of `of_forces`."""
    shapes = {"cfrc_ext": (m.nbody, 6), "qfrc_constraint": (m.nv,), "substep_xpos": (m.nbody, 3)}
    fields = {name: np.zeros(shape) for name, shape in shapes.items() if name in m.extra_fields}
    fields |= empty_contacts(slots) if "contact" in m.extra_fields else {}
    return _zeros(fields, lanes)


def _zeros(examples: HostFields, lanes: int) -> Fields:
    return {name: jnp.zeros((*x.shape, lanes), jnp.result_type(x)) for name, x in examples.items()}


def _contact_list(now: Dynamics) -> Fields:
    if not ((contacts := now.contacts) and now.solution.contacts):
        return _zeros(empty_contacts(0), now.motion.state.lanes)
    geoms: Array = np.stack([now.pairs.first, now.pairs.second], 1)[..., None]
    filled = contacts.filled
    return {
        "contact_geom": vec.choose(filled, pick(geoms, contacts.pair), -1),
        "contact_dist": jnp.where(filled, contacts.dist, 0),
        "contact_pos": vec.choose(filled, contacts.pos, 0),
        "contact_frame": vec.choose(filled[:, None], contacts.frame, 0),
        "contact_force": vec.choose(filled, loads.in_contact_frame(now.solution.contacts), 0),
    }
