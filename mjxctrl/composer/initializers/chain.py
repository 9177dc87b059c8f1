"""The kinematics of one site, for inverse kinematics. It never calls the backend."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl import rotations
from mjxctrl.errors import UsageError
from mjxctrl.physics.model.index import Elements
from mjxctrl.physics.model.tree import Tree
from mjxctrl.physics.physics import Physics

_Frame = tuple[jax.Array, jax.Array]  # A position and a quaternion.


class Chain:
    """The links from the world to a site, and the dofs among them that may move.

    `joints` are those that may move: by default, all that move the site but for a free joint.
    """

    def __init__(self, physics: Physics, site: Elements, joints: Elements | None = None):
        model, tree = physics.mj_model, Tree(physics.mj_model)
        (self._site,) = physics.ids("site", [site])
        self._physics, self._tree = physics, tree
        movers = np.unique(model.dof_jntid[tree.moves[model.site_bodyid[self._site]]])
        movers = movers[~tree.is_free[movers]]
        chosen = movers if joints is None else physics.ids("joint", joints)
        for joint in np.setdiff1d(chosen, movers):
            name = model.joint(joint).name or int(joint)
            raise UsageError(f"Joint {name!r} is free, or does not move that site. Leave it out.")
        self.dofs = np.flatnonzero(np.isin(model.dof_jntid, chosen))
        if not self.dofs.size:
            raise UsageError("No hinge, slide or ball joint moves that site.")
        self.joint, self.rank = model.dof_jntid[self.dofs], tree.dof_rank[self.dofs]
        self.address = model.jnt_qposadr[self.joint]
        self.is_ball, self._is_slide = tree.is_ball[self.joint], tree.is_slide[self.joint]

        path = [tree.links.of_body[model.site_bodyid[self._site]]]
        while parent := tree.links.parent[path[0]]:
            path.insert(0, parent)
        self._path = np.array(path)

    def pose(self, qpos: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The site's position and quaternion, and their Jacobian, (6, dofs), linear part first."""

        def compose(frame: _Frame, link: _Frame) -> tuple[_Frame, _Frame]:
            frame = _compose(frame, link)
            return frame, frame

        model, world = self._physics.named.model, (jnp.zeros(3), jnp.array(rotations.IDENTITY))
        last, frames = jax.lax.scan(compose, world, self._links(qpos))  # type: ignore[arg-type]
        origins, quats = cast(_Frame, frames)
        pos, quat = _compose(last, (model.site_pos[self._site], model.site_quat[self._site]))

        link = np.searchsorted(self._path, self._tree.links.of_joint[self.joint])
        own_axis = jnp.where(
            self.is_ball[:, None], np.eye(3)[self.rank], model.jnt_axis[self.joint]
        )
        axis = rotations.rotate(quats[link], own_axis)
        anchor = origins[link] + rotations.rotate(quats[link], model.jnt_pos[self.joint])
        slides = self._is_slide[:, None]
        linear, angular = jnp.where(slides, axis, jnp.cross(axis, pos - anchor)), axis * ~slides
        return pos, quat, jnp.hstack([linear, angular]).T

    def _links(self, qpos: jax.Array) -> _Frame:
        """Each link's pose relative to the one before."""
        physics, tree, links = self._physics, self._tree, self._tree.links
        model, body, joint = physics.named.model, links.body[self._path], links.joint[self._path]
        hinge, slide, ball, free = (
            (links.has_joint[self._path] & kind[joint])[:, None]
            for kind in (tree.is_hinge, tree.is_slide, tree.is_ball, tree.is_free)
        )
        identity, address = np.array(rotations.IDENTITY), physics.mj_model.jnt_qposadr[joint, None]

        def stored(start: int, count: int) -> jax.Array:
            return qpos[np.minimum(address + start + np.arange(count), len(qpos) - 1)]

        pos, quat = model.body_pos[body], model.body_quat[body]
        if ((mocap := physics.mj_model.body_mocapid[body]) >= 0).any():
            pos = jnp.where(mocap[:, None] < 0, pos, physics.data.mocap_pos[mocap])
            quat = jnp.where(
                mocap[:, None] < 0, quat, rotations.unit(physics.data.mocap_quat[mocap])
            )
        if free.any():
            pos = jnp.where(free, stored(0, 3), pos)
            quat = jnp.where(free, rotations.unit(stored(3, 4)), quat)
        is_first = links.is_first[self._path, None]
        offset = pos * is_first, jnp.where(is_first, quat, identity)

        axis, anchor = model.jnt_axis[joint], model.jnt_pos[joint]
        moved = stored(0, 1) - model.qpos0[address]
        half = moved * hinge / 2
        rotation = jnp.hstack([jnp.cos(half), jnp.sin(half) * axis])
        if ball.any():
            rotation = jnp.where(ball, rotations.unit(stored(0, 4)), rotation)
        shift = anchor - rotations.rotate(rotation, anchor) + axis * moved * slide
        return _compose(offset, (shift, rotation))


def _compose(outer: _Frame, inner: _Frame) -> _Frame:
    return outer[0] + rotations.rotate(outer[1], inner[0]), rotations.multiply(outer[1], inner[1])
