"""The objects that a clip records beside the walker."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.composer.entity import Entity
from mjxctrl.entities.mocap.clip import Clip
from mjxctrl.entities.props.prop import Primitive
from mjxctrl.physics.physics import Physics

_AMBER = 0.77, 0.64, 0.21, 1


class Props:
    """Free bodies in `arena`. They have the first clip's names and each clip's sizes and masses."""

    def __init__(self, clips: Sequence[Clip], arena: Entity):
        self.entities = []
        for prop in clips[0].props:
            size = prop.size[: 1 if prop.shape == "sphere" else 3]
            self.entities.append(entity := Primitive(prop.shape, size, mass=prop.mass, rgba=_AMBER))
            for name, observable in entity.observables.items():
                observable.enabled, observable.buffer_size = "velocity" not in name, None
            arena.attach(entity, name=prop.name.replace("/", "_") or "prop", freejoint=True)
        self._are_spheres = np.array([x.shape == "sphere" for x in clips[0].props])
        self._sizes = np.array([[prop.size for prop in x.props] for x in clips])
        self._masses = np.array([[prop.mass for prop in x.props] for x in clips])

    def resize(self, physics: Physics, clip: jax.Array) -> Physics:
        if not (np.ptp(self._sizes, 0).any() or np.ptp(self._masses, 0).any()):
            return physics
        size, mass = jnp.asarray(self._sizes)[clip], jnp.asarray(self._masses)[clip]
        squares, are_spheres = size**2, self._are_spheres[:, None]
        gyration = (squares.sum(1, keepdims=True) - squares) / np.where(are_spheres, 5, 3)
        geoms = physics.bind([x.geom for x in self.entities])
        physics = geoms.set(size=jnp.where(are_spheres, size * np.array([1, 0, 0]), size))
        bodies = physics.bind([x.root_body for x in self.entities])
        return bodies.set(mass=mass, inertia=mass[:, None] * gyration).set_const()

    def place(
        self, physics: Physics, positions: jax.Array | np.ndarray, quats: jax.Array | np.ndarray
    ) -> Physics:
        count = len(self.entities)
        positions, quats = positions.reshape(count, 3), quats.reshape(count, 4)
        for i, entity in enumerate(self.entities):
            physics = entity.set_pose(physics, positions[i], quats[i])
        return physics

    def positions(self, physics: Physics) -> jax.Array:
        return jnp.stack([x.get_pose(physics)[0] for x in self.entities])
