"""Things to put a prop on."""

import math

import jax

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics

RADIUS, TARGET_RADIUS = 0.07, 0.05
_LENGTH = 0.2


class Cradle(Entity):
    """Three balls, with a hollow between them at its origin."""

    def __init__(self) -> None:
        super().__init__(mjcf.Model("cradle"))
        radius = 0.7 * RADIUS
        for i in range(3):
            angle, away = i * math.tau / 3, 0.7 * radius
            pos = away * math.sin(angle), away * math.cos(angle), -away
            parts.ball(self.model.worldbody, f"ball_{i}", radius, pos=pos, condim=6)


class Pedestal(Entity):
    """A post that carries `top`, such as a `Cradle`. Its pose is its tip's, where a target is."""

    def __init__(self, top: Entity):
        super().__init__(mjcf.Model("pedestal"))
        body = self.model.worldbody
        body.add_geom(
            name="post", type=parts.CAPSULE, size=(RADIUS, 0, 0),
            fromto=(0, 0, -RADIUS, 0, 0, -RADIUS - _LENGTH),
        )  # fmt: skip
        self.attach(top, parts.marker(body, "tip", 0.003, group=3))
        self._target = parts.marker(body, "target", TARGET_RADIUS, rgba=parts.FAINT_RED, group=3)
        self.observables["position"] = Observable(self.position, buffer_size=1)

    def position(self, physics: Physics) -> jax.Array:
        """Of the target, in the world."""
        return physics.bind(self._target).xpos
