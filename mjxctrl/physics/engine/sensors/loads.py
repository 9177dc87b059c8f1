"""The forces that contacts, equalities and spatial tendons exert on bodies: C's `cfrc_ext`."""

from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.constraints import attachments, general
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import contract, pick, sparse_product, total
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth import passive, tendons
from mjxctrl.physics.engine.types import ContactForces, Dynamics
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.physics.transforms.loops import reduce_rows

_WRAP = mujoco.mjtWrap
_NOBODY = np.array([[-1]])

_Rows = list[tuple[general.Block, Array]]
"""Each block of constraints, with the forces of its rows."""


class Load(NamedTuple):
    """n forces and torques, (n, 3, L). Each acts on one body, and its opposite on another."""

    pos: Array
    force: Array
    torque: Array
    body: Array  # (n, L)
    opposite: Array = _NOBODY


def external_forces(m: Model, now: Dynamics) -> Array:
    """`cfrc_ext`, (nbody, 6, L), about the centre of mass of each body's tree."""
    state, poses = now.motion.state, now.motion.poses
    bodies, centres = np.arange(m.nbody)[:, None, None], poses.subtree_com[m.body_rootid]
    force = state.xfrc_applied[:, :3]
    torque = state.xfrc_applied[:, 3:] + vec.cross(poses.xipos - centres, force)

    def add(so_far: tuple[Array, Array], load: Load) -> tuple[Array, Array]:
        sign = jnp.asarray(bodies == load.body, float) - (bodies == load.opposite)
        moment = load.torque + vec.cross(load.pos - centres[:, None], load.force)
        turning, pushing = (total(materialize(vec.scale(x, sign)), 1) for x in (moment, load.force))
        return so_far[0] + turning, so_far[1] + pushing

    for load, used in _loads(m, now):
        torque, force = reduce_rows(add, (torque, force), used, load)
    return jnp.where(bodies > 0, jnp.concatenate([torque, force], 1), 0)


def in_contact_frame(forces: ContactForces) -> Array:
    """(K, 6, L): the force and the torque, whatever the condim."""
    return jnp.pad(forces.force, ((0, 0), (0, 6 - forces.force.shape[1]), (0, 0)))


def _loads(m: Model, now: Dynamics) -> list[tuple[Load, Array | None]]:
    """Each with how many of its rows are in use, if not all."""
    blocks = general.blocks(m, now.motion, now.bias)
    forces = []
    if now.solution.general_force is not None:
        forces = jnp.split(now.solution.general_force, np.cumsum([len(x.ids) for x in blocks])[:-1])
    rows: _Rows = list(zip(blocks, forces, strict=True))
    others = [*_of_attachments(m, now, rows), *_of_tendons(m, now, rows)]
    return [*_of_contacts(now), *((x, None) for x in others)]


def _of_contacts(now: Dynamics) -> Iterator[tuple[Load, Array]]:
    if (contacts := now.contacts) and (forces := now.solution.contacts):
        local = in_contact_frame(forces)
        wrench = materialize([vec.unapply(contacts.frame, x) for x in (local[:, :3], local[:, 3:])])
        load = Load(contacts.pos, wrench[0], wrench[1], forces.second_body, forces.first_body)
        yield load, contacts.used


def _of_attachments(m: Model, now: Dynamics, rows: _Rows) -> Iterator[Load]:
    for block, forces in rows:
        if block.kind in ("connect", "weld"):
            ids = np.unique(block.ids)
            first, second = attachments.ends(m, now.motion, ids)
            forces = forces.reshape(len(ids), -1, forces.shape[-1])
            force = forces[:, :3]
            torque: Array = jnp.zeros_like(force)
            if block.kind == "weld":
                torque = vec.unapply(attachments.unit_torques(m, ids, first, second), forces[:, 3:])
            yield Load(first.point, force, torque, first.body[:, None])
            yield Load(second.point, -force, -torque, second.body[:, None])


def _of_tendons(m: Model, now: Dynamics, rows: _Rows) -> Iterator[Load]:
    if int(mujoco.mjtTendon.mjTENDON_SPATIAL) not in m.tendon_type:
        return
    state, poses, velocities, _ = now.motion
    forces = _tendon_forces(m, now, rows)
    for weight, path in tendons.routes(
        m, (state, poses, velocities), "wrap_xpos", "wrap_obj", "ten_wrapnum"
    ):
        yield _along_path(m, weight * forces, *path)


def _along_path(m: Model, forces: Array, points: Array, objects: Array, counts: Array) -> Load:
    """Each straight segment pushes its two ends apart. A path's points come packed from MJX."""
    lanes = points.shape[-1]
    points, objects = points.reshape(-1, 3, lanes), objects.reshape(-1, lanes)

    # Sites and pulleys are always among the points, and those on geoms come and go between them.
    model = m.compiled
    (fixed,) = np.nonzero(
        np.isin(model.wrap_type, [int(_WRAP.mjWRAP_SITE), int(_WRAP.mjWRAP_PULLEY)])
    )
    is_pulley = model.wrap_type[fixed] == int(_WRAP.mjWRAP_PULLEY)
    owner = np.searchsorted(model.tendon_adr, fixed, "right") - 1
    begins = is_pulley | (np.diff(owner, prepend=-1) > 0)
    head = np.flatnonzero(begins)[np.cumsum(begins) - 1]  # Of the branch that each is in.
    divisor = jnp.where(is_pulley[head, None], m.wrap_prm[fixed[head]], 1)
    push = forces[owner] / divisor

    place = jnp.cumsum((objects < 0).astype(jnp.int32), 0) - 1
    site_body = m.site_bodyid[model.wrap_objid[fixed] * ~is_pulley, None]
    body = jnp.where(
        objects < 0, pick(site_body, place), pick(m.geom_bodyid[:, None], objects) if m.ngeom else 0
    )
    branch = pick(head[:, None].astype(np.int32), place) + jnp.zeros_like(place)
    is_segment = (branch[:-1] == branch[1:]) & (objects[:-1] != -2)
    is_segment &= np.arange(1, len(objects))[:, None] < total(counts)
    size = jnp.where(is_segment, pick(push, place)[:-1], 0)
    force = vec.scale(vec.unit(points[1:] - points[:-1]), size)
    return Load(points[1:], force, jnp.zeros_like(force), body[1:], body[:-1])


def _tendon_forces(m: Model, now: Dynamics, rows: _Rows) -> Array:
    """(ntendon, L): of springs, dampers, actuators, constraints and armature together."""
    routed, drives = now.motion.tendons, m.tree.driven_tendons
    driven = now.actuation.actuator_force * m.actuator_gear[:, 0]
    force = sparse_product(drives[..., None], drives, driven) + jnp.zeros_like(routed.ten_length)
    if not passive.is_off(m):
        force = force + passive.tendon_force(m, now.motion, routed.ten_velocity)
    for block, forces in rows:
        force = force if block.on_tendons is None else force + contract(block.on_tendons, forces)
    if now.bias.tendon_acceleration is not None:
        acceleration = contract(routed.ten_J, now.solution.qacc, -2) + now.bias.tendon_acceleration
        force = force - tendons.armature(m) * acceleration
    return force
