"""Spheres that float in place, offer no resistance, and notice a touch at any substep."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.entities import parts
from mjxctrl.errors import check_positive
from mjxctrl.physics.fields import Array
from mjxctrl.physics.physics import Physics, backend_of
from mjxctrl.physics.transforms.subsets import Parallelism, where_needed

GREEN, YELLOW, SKY_BLUE = (0, 0.7, 0), (1, 1, 0.4), (0.4, 0.7, 1)
UNDERGROUND = -100.0  # The height of a sphere that is not in use.
_CHECKS = {
    "type": mujoco.mjtTexture.mjTEXTURE_CUBE, "builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
    "rgb1": [4 / 7] * 3, "rgb2": [1] * 3, "width": 100, "height": 100,
}  # fmt: skip


class _Spheres(Entity):
    def __init__(self, name: str, count: int, radius: float, touched_by: Sequence[mujoco.MjsGeom]):
        check_positive(target_radius=radius)
        super().__init__(mjcf.Model(name))
        self._touched_by, self._bodies, self._paints = list(touched_by), [], []
        self.model.spec.add_texture(name="checks", **_CHECKS)
        for label in (f"sphere_{i}" for i in range(count)):
            paint = self.model.spec.add_material(name=label, rgba=(*GREEN, 1))
            paint.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "checks"
            body = self.model.worldbody.add_body(name=label, mocap=True, pos=(0, 0, UNDERGROUND))
            # A contact is listed from first touch, and would push only past the whole diameter.
            parts.ball(body, label, radius, margin=-2 * radius, gap=2 * radius, material=label)
            self._bodies.append(body)
            self._paints.append(paint)

    def positions(self, physics: Physics) -> jax.Array:
        """Of the centres, (spheres, 3)."""
        return physics.bind(self._bodies).mocap_pos

    def _touched(self, physics: Physics) -> jax.Array:
        return physics.touching_each([(x, self._touched_by) for x in self.geoms], in_gap=True)

    def _just_touched(self, physics: Physics) -> jax.Array:
        """As `_touched`, when poses are fresh. A host is asked only if a sphere is in reach."""
        if backend_of(physics).parallelism is not Parallelism.HOST:
            return self._touched(physics)
        own, others = physics.bind(self.geoms), physics.bind(self._touched_by)
        reach = own.rbound[:, None] + others.rbound + others.margin + others.gap
        is_near = jnp.linalg.norm(own.xpos[:, None] - others.xpos, axis=-1) < 1.01 * reach
        untouched = jnp.zeros(len(self._bodies), bool)
        return where_needed(is_near.any(), self._touched, physics, untouched, Parallelism.HOST)


class Collectibles(_Spheres):
    """Targets that vanish when one of the geoms `touched_by` first touches them."""

    def __init__(self, count: int, radius: float, touched_by: Sequence[mujoco.MjsGeom]):
        super().__init__("targets", count, radius, touched_by)

    def place(self, physics: Physics, positions: Array, colours: Array, is_used: Array) -> Physics:
        """Each argument has a row for each target. Those not used count as collected."""
        positions = jnp.where(is_used[:, None], positions, np.array([0, 0, UNDERGROUND]))
        physics = physics.bind(self._bodies).set(mocap_pos=positions)
        return physics.bind(self._paints).set(rgba=jnp.column_stack([colours, is_used]))

    def is_used(self, physics: Physics) -> jax.Array:
        return self.positions(physics)[:, 2] != UNDERGROUND

    def is_collected(self, physics: Physics) -> jax.Array:
        return physics.bind(self._paints).rgba[:, 3] == 0

    def collect(self, physics: Physics) -> Physics:
        """Those that are touched now, with no `forward` first."""
        return self._hide(physics, self._touched(physics))

    def after_substep(self, physics: Physics, key: jax.Array) -> Physics:
        return self._hide(physics, self._just_touched(physics))

    def _hide(self, physics: Physics, which: jax.Array) -> Physics:
        paints = physics.bind(self._paints)
        return paints.set(rgba=paints.rgba.at[:, 3].multiply(~which))


class TwoTouchTarget(_Spheres):
    """Green, then yellow at a touch, and blue at one more than `debounce` seconds after it."""

    def __init__(self, radius: float, touched_by: Sequence[mujoco.MjsGeom], debounce: float):
        super().__init__("target", 1, radius, touched_by)
        self._debounce = debounce

    def place(self, physics: Physics, position: ArrayLike) -> Physics:
        """Moves it, and makes it untouched."""
        physics = physics.bind(self._bodies).set(mocap_pos=position)
        return self._record(physics, jnp.int32(0), jnp.zeros(()))

    def touches(self, physics: Physics) -> jax.Array:
        """0, 1 or 2."""
        return self.recall(physics, "touches")

    def after_substep(self, physics: Physics, key: jax.Array) -> Physics:
        touches, now = self.touches(physics), physics.data.time
        first_at = jnp.where(touches == 0, now, self.recall(physics, "first_at"))
        counts = (touches == 0) | ((touches == 1) & (now > first_at + self._debounce))
        return self._record(physics, touches + (counts & self._just_touched(physics)[0]), first_at)

    def _record(self, physics: Physics, touches: jax.Array, first_at: jax.Array) -> Physics:
        colours = jnp.array([(*x, 1) for x in (GREEN, YELLOW, SKY_BLUE)])
        physics = physics.bind(self._paints).set(rgba=colours[touches])
        return self.remember(physics, touches=touches, first_at=first_at)
