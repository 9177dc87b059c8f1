"""Contact sensors: they match some contacts, keep or sum up a few, and report data on those."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import concatenate, least, pick, stack, total
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.smooth.jacobians import contact_bodies
from mjxctrl.physics.engine.types import Contacts, Motion
from mjxctrl.physics.fields import Array, Between
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.model.tree import Tree
from mjxctrl.physics.transforms.fusion import materialize

TYPE = int(mujoco.mjtSensor.mjSENS_CONTACT)

_OBJ = mujoco.mjtObj
_FIELDS = ("found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel")
_FIRST, _MINDIST, _MAXFORCE, _NETFORCE = range(4)


class Source(NamedTuple):
    motion: Motion
    pairs: Pairs
    contacts: Contacts
    wrench: Array | None = None  # (K, 6, L), in each contact's frame, once it is solved for.


def watched(model: mujoco.MjModel, sensor: int) -> Between:
    """The geoms on each side of the contacts that the sensor matches."""

    def geoms(kind: int, target: int) -> tuple[int, ...]:
        matches = np.ones(model.ngeom, bool)
        if kind == int(_OBJ.mjOBJ_GEOM):
            matches = np.arange(model.ngeom) == target
        elif kind == int(_OBJ.mjOBJ_BODY):
            matches = model.geom_bodyid == target
        elif kind == int(_OBJ.mjOBJ_XBODY):
            matches = Tree(model).subtree[target, model.geom_bodyid]
        return tuple(np.flatnonzero(matches).tolist())

    return Between(
        geoms(model.sensor_objtype[sensor], model.sensor_objid[sensor]),
        geoms(model.sensor_reftype[sensor], model.sensor_refid[sensor]),
    )


def read(m: Model, source: Source, ids: np.ndarray) -> Array:
    """(sensors, dim, L), for sensors with the same `data`, `reduce` and `num`."""
    data, reduction, count = m.sensor_intprm[ids[0], :3]
    names = [name for bit, name in enumerate(_FIELDS) if data >> bit & 1]
    direction = _directions(m, source, ids)
    found = total(jnp.abs(direction))
    if reduction == _NETFORCE:
        slots = [_net(source, direction)]
    else:
        slots = [_one(m, source, names, *x) for x in _kept(source, direction, reduction, count)]
    rows = [
        vec.choose(found > rank, (slot | {"found": found[:, None]})[name], 0)
        for rank, slot in enumerate(slots)
        for name in names
    ]
    values = concatenate(rows, 1)
    return jnp.pad(values, ((0, 0), (0, m.sensor_dim[ids[0]] - values.shape[1]), (0, 0)))


def _directions(m: Model, source: Source, ids: np.ndarray) -> Array:
    """(K, sensors, L): 1 for a contact that matches, -1 if it does the other way round, else 0."""
    pairs, contacts, poses = source.pairs, source.contacts, source.motion.poses
    by_pair = np.zeros((len(pairs.first), len(ids), 1))
    for column, sensor in enumerate(ids):
        these, those = watched(m.compiled, sensor)
        by_pair[np.isin(pairs.second, these) & np.isin(pairs.first, those), column] = -1
        by_pair[np.isin(pairs.first, these) & np.isin(pairs.second, those), column] = 1

    def is_inside(sensor: int) -> Array:
        if m.sensor_objtype[sensor] != int(_OBJ.mjOBJ_SITE):
            return np.ones((1, 1), bool)
        site = m.sensor_objid[sensor]
        local = vec.unapply(poses.site_xmat[site], contacts.pos - poses.site_xpos[site])
        enter, leave = rays.span(int(m.site_type[site]), m.site_size[site], local, vec.Z)
        return (enter < 0) & (leave > 0)

    matches = contacts.filled[:, None] & stack(map(is_inside, ids), 1)
    return materialize(jnp.where(matches, pick(by_pair, contacts.pair), 0))


def _kept(source: Source, direction: Array, reduction: int, count: int) -> list[list[Array]]:
    """The slot and the direction, (sensors, L) each, of each of the first contacts by rank."""
    slots = np.arange(len(direction), dtype=np.int32)[:, None, None]
    key: Array = source.contacts.dist[:, None] if reduction == _MINDIST else slots
    if reduction == _MAXFORCE and source.wrench is not None:
        key = -vec.dot(source.wrench[:, :3], source.wrench[:, :3])[:, None]
    key, kept = jnp.where(direction == 0, jnp.inf, key), []
    for _ in range(min(count, len(slots))):
        kept.append(materialize(least(key, jnp.broadcast_to(slots, key.shape), direction)[1:]))
        key = jnp.where(slots == kept[-1][0], jnp.inf, key)
    return kept


def _one(m: Model, source: Source, names: list[str], slot: Array, sign: Array) -> dict[str, Array]:
    """Turning a contact round reverses its normal and its first tangent, but not the second."""
    contacts, motion = source.contacts, source.motion
    pos, frame = pick(contacts.pos, slot), pick(contacts.frame, slot)
    fields = {"dist": pick(contacts.dist, slot)[:, None], "pos": pos}
    fields |= {"normal": vec.scale(frame[:, 0], sign), "tangent": vec.scale(frame[:, 1], sign)}
    turned = vec.vector([1, 1, sign])
    if source.wrench is not None:
        wrench = pick(source.wrench, slot)
        fields |= {"force": turned * wrench[:, :3], "torque": turned * wrench[:, 3:]}
    if {"linvel", "angvel"} & set(names):
        cvel, centres = motion.velocities.cvel, motion.poses.subtree_com[m.body_rootid]
        first, second = contact_bodies(m, source.pairs, pick(contacts.pair, slot))
        spins = [pick(cvel[:, :3], x) for x in (first, second)]
        speeds = [
            pick(cvel[:, 3:], x) + vec.cross(spin, pos - pick(centres, x))
            for x, spin in zip((first, second), spins, strict=True)
        ]
        for name, (a, b) in {"linvel": speeds, "angvel": spins}.items():
            fields[name] = turned * vec.apply(frame, b - a)
    return fields


def _net(source: Source, direction: Array) -> dict[str, Array]:
    """One contact in the world's frame, at the mean of the positions weighted by force."""
    contacts, wrench = source.contacts, source.wrench
    assert wrench is not None
    force, torque = (
        vec.scale(vec.unapply(contacts.frame, x)[:, None], direction)
        for x in (wrench[:, :3], wrench[:, 3:])
    )
    weights = materialize(jnp.abs(direction) * vec.norm(wrench[:, :3])[:, None])
    pos = total(vec.scale(contacts.pos[:, None], weights / jnp.maximum(total(weights), vec.TINY)))
    torque = torque + vec.cross(contacts.pos[:, None] - pos, force)
    sums = {"force": total(materialize(force)), "torque": total(materialize(torque)), "pos": pos}
    return sums | {"dist": np.zeros((1, 1)), "normal": vec.X, "tangent": vec.Y}
