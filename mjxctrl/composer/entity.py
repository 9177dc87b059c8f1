"""`Entity`: a reusable part of a scene."""

from __future__ import annotations

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import mujoco
from jax.typing import ArrayLike

from mjxctrl import mjcf, rotations
from mjxctrl.composer.hooks import Hooks
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.errors import UsageError
from mjxctrl.mjcf.elements import Element
from mjxctrl.physics.physics import Physics


class Entity(Hooks):
    """A model with observables, hooks and a memory. Subclass it, or wrap a model as it is.

    A pose is a position and a quaternion: in the world if the entity is free, and else relative to
    the body that it is attached to. After a write, `physics.forward()` updates what depends on it.

    Attributes:
      model: The entity's own model.
      observables: By name. The agent sees them under the entity's namespace, in this order.
    """

    def __init__(self, model: mjcf.Model | mujoco.MjSpec):
        if isinstance(model, mujoco.MjSpec):
            model = mjcf.Model(spec=model)
        self.model: mjcf.Model = model
        self.observables: dict[str, Observable] = {}
        self._children: list[Entity] = []
        self._parent: Entity | None = None
        self._body: mujoco.MjsBody | None = None

    def attach(
        self,
        entity: Entity,
        at: Element | str | None = None,
        *,
        name: str | None = None,
        freejoint: bool = False,
    ) -> mujoco.MjsBody:
        """As `mjcf.Model.attach`. Returns the attachment body, which takes joints."""
        if not isinstance(entity, Entity):
            raise UsageError(f"Expected an Entity, got {type(entity).__name__}. Wrap it in one.")
        if entity._parent:
            raise UsageError(f"{entity.model.name!r} is already attached. Make a second entity.")
        entity._body = self.model.attach(entity.model, at, name=name, freejoint=freejoint)
        entity._parent = self
        self._children.append(entity)
        return entity._body

    def iter_entities(self) -> Iterator[Entity]:
        """This entity and then all that are attached to it, depth first."""
        yield self
        for child in self._children:
            yield from child.iter_entities()

    @property
    def namespace(self) -> str:
        """What the names of its elements and observables start with, such as "robot/hand/"."""
        if not self._parent:
            return ""
        return self._parent.namespace + self._parent.model.namespace_of(self.model)

    @property
    def geoms(self) -> list[mujoco.MjsGeom]:
        """Its own and those of what is attached to it, as for `physics.touching`."""
        return self.model.find_all("geom")

    @property
    def joints(self) -> list[mujoco.MjsJoint]:
        """Those within it and within what is attached to it, without those of `root_body`."""
        return [x for x in self.model.find_all("joint") if x not in self._root_joints]

    @property
    def root_body(self) -> mujoco.MjsBody:
        """The body by which it is attached, or the one free body that its model brings."""
        if self._body is None:
            raise UsageError(f"{self.model.name!r} has no pose until it is attached to an entity.")
        own = [x for x in self.model.worldbody.bodies if free_joint(x)]
        return own[0] if len(own) == 1 else self._body

    def get_pose(self, physics: Physics) -> tuple[jax.Array, jax.Array]:
        if joint := free_joint(self.root_body):
            qpos = physics.bind(joint).qpos
            return qpos[..., :3], qpos[..., 3:]
        body = physics.bind(self.root_body)
        return (body.mocap_pos, body.mocap_quat) if self.root_body.mocap else (body.pos, body.quat)

    def set_pose(
        self,
        physics: Physics,
        position: ArrayLike | None = None,
        quaternion: ArrayLike | None = None,
    ) -> Physics:
        """What is None stays as it is."""
        pos, quat = self.get_pose(physics)
        pos = _replacing("position", pos, position)
        quat = rotations.unit(_replacing("quaternion", quat, quaternion))
        if joint := free_joint(self.root_body):
            return physics.bind(joint).set(qpos=jnp.concatenate([pos, quat], -1))
        prefix = "mocap_" if self.root_body.mocap else ""
        given = {"pos": (pos, position), "quat": (quat, quaternion)}
        changes = {prefix + name: x for name, (x, asked) in given.items() if asked is not None}
        return physics.bind(self.root_body).set(**changes)

    def shift_pose(
        self,
        physics: Physics,
        position: ArrayLike | None = None,
        quaternion: ArrayLike | None = None,
    ) -> Physics:
        """Adds to the position, and turns the entity where it stands."""
        pos, quat = self.get_pose(physics)
        if position is not None:
            position = pos + _replacing("position", pos, position)
        if quaternion is not None:
            quaternion = rotations.multiply(_replacing("quaternion", quat, quaternion), quat)
        return self.set_pose(physics, position, quaternion)

    def get_velocity(self, physics: Physics) -> tuple[jax.Array, jax.Array]:
        """Of a free entity: the linear velocity in the world, and the angular in its own frame."""
        if not (joint := free_joint(self.root_body)):
            raise UsageError(f"{self.model.name!r} is not free. Attach it with freejoint=True.")
        qvel = physics.bind(joint).qvel
        return qvel[..., :3], qvel[..., 3:]

    def set_velocity(
        self, physics: Physics, linear: ArrayLike | None = None, angular: ArrayLike | None = None
    ) -> Physics:
        now = self.get_velocity(physics)
        qvel = _replacing("linear", now[0], linear), _replacing("angular", now[1], angular)
        return physics.bind(free_joint(self.root_body)).set(qvel=jnp.concatenate(qvel, -1))

    def to_local(self, physics: Physics, vector: ArrayLike) -> jax.Array:
        """Turns world vectors, (..., 3), into the entity's frame. It does not shift them."""
        xquat = physics.bind(self.root_body).xquat
        return rotations.rotate(rotations.inverse(xquat), jnp.asarray(vector))

    @property
    def _root_joints(self) -> list[mujoco.MjsJoint]:
        return list(self.root_body.joints) if self._body else []

    @property
    def _memory_key(self) -> str:
        return f"entity {self.namespace}"


def all_joints(entity: Entity) -> list[mujoco.MjsJoint]:
    """Those of its root body, if it is attached, and then those within it."""
    return entity._root_joints + entity.joints


def free_joint(body: mujoco.MjsBody) -> mujoco.MjsJoint | None:
    return next((x for x in body.joints if x.type == mujoco.mjtJoint.mjJNT_FREE), None)


def _replacing(name: str, old: jax.Array, new: ArrayLike | None) -> jax.Array:
    new = old if new is None else jnp.asarray(new, old.dtype)
    if new.shape[-1:] != old.shape[-1:]:
        raise UsageError(f"{name} must have {old.shape[-1]} numbers; got shape {new.shape}.")
    return jnp.broadcast_to(new, old.shape)
