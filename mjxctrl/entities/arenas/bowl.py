"""Terrain that rises to a round ridge, with new bumps in each episode."""

import jax
import mujoco
import numpy as np
import scipy

from mjxctrl.entities import parts
from mjxctrl.entities.arenas.arena import Arena
from mjxctrl.errors import check_positive
from mjxctrl.physics.physics import Physics

_POINTS, _BUMPS = 201, 60  # Along a side.


class Bowl(Arena):
    """A heightfield on a floor.

    Args:
      radius: Of the terrain, in metres. The ridge is halfway out.
      height: The most that the ridge rises.
      look: "plain", "grid" or "grass".
    """

    def __init__(self, radius: float = 6.0, height: float = 0.5, *, look: str = "plain"):
        check_positive(radius=radius, height=height)
        super().__init__("bowl", look=look, extent=2 * radius)
        self.radius = radius
        self.model.add_hfield(
            name="terrain", nrow=_POINTS, ncol=_POINTS, size=(radius, radius, height, 0.1),
            userdata=np.zeros(_POINTS**2),
        )  # fmt: skip
        world, size = self.model.worldbody, (radius * 10 / 3, radius * 10 / 3, 0.5)
        self.ground_geoms = [
            world.add_geom(
                name="terrain", type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="terrain",
                pos=(0, 0, -height / 50), material="ground",
            ),
            world.add_geom(name="groundplane", type=parts.PLANE, size=size, material="ground"),
        ]  # fmt: skip

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        heights = bumpy_bowl(key, _POINTS, _BUMPS, lowest_bump=0.5, level_within=0.1)
        return physics.named.model.hfield_data.at["terrain"].set(heights.ravel())


def bumpy_bowl(
    key: jax.Array, points: int, bumps: int, lowest_bump: float, level_within: float
) -> jax.Array:
    """Heights from 0 to about 1: a round ridge, scaled by random bumps joined by splines."""
    side = np.linspace(-1, 1, points)
    ridge = np.sin(np.pi * np.clip(np.hypot(side[:, None], side), level_within, 1)) ** 2
    spline = scipy.ndimage.zoom(np.eye(bumps), (points / bumps, 1))
    return ridge * (spline @ jax.random.uniform(key, (bumps, bumps), minval=lowest_bump) @ spline.T)
