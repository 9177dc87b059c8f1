"""A zone that notices what is in it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.entities import parts
from mjxctrl.errors import UsageError, check_positive, check_switches
from mjxctrl.physics.physics import Physics

_FLAT = 0.01  # Half of the height at which a zone without one is drawn.
_CLEAR, _OCCUPIED = (1, 1, 1, 0.25), (0, 1, 0, 0.25)
_HIDDEN_GROUP = 4


class PositionDetector(Entity):
    """A box along the world's axes. It detects an entity when the centre of any geom is inside.

    Args:
      position: Of its centre. With only x and y, the zone has no floor or ceiling.
      size: Half of each side, with as many numbers as `position`.
      entities: What it looks for.
      inverted: Detects a geom that is outside instead.
      visible: Draws the zone, which turns green while it detects anything.
      retain_substep_detections: What it detects at any substep counts for the whole control step.

    Attributes:
      site: The zone. A write to its `pos` or its `size` moves or resizes the detector.
    """

    def __init__(
        self,
        position: Sequence[float],
        size: Sequence[float],
        entities: Sequence[Entity],
        *,
        inverted: bool = False,
        visible: bool = False,
        retain_substep_detections: bool = False,
    ):
        if np.shape(position) not in ((2,), (3,)) or np.shape(size) != np.shape(position):
            raise UsageError(
                f"position and size must both have 2 numbers or both 3; got {position} and {size}."
            )
        if not (isinstance(entities, Sequence) and entities):
            raise UsageError(f"entities must be a list of one or more entities; got {entities!r}.")
        check_positive(**{f"size[{i}]": x for i, x in enumerate(size)})
        check_switches(
            inverted=inverted, visible=visible, retain_substep_detections=retain_substep_detections
        )
        super().__init__(mjcf.Model("position_detector"))
        self._entities, self._axes = list(entities), len(size)
        self._is_inverted, self._retains = inverted, retain_substep_detections
        self._is_visible = visible
        self.site = self.model.worldbody.add_site(
            name="detection_zone", type=parts.BOX, pos=[*position, 0][:3], size=[*size, _FLAT][:3],
            rgba=_CLEAR, group=0 if visible else _HIDDEN_GROUP,
        )  # fmt: skip

    def detected(self, physics: Physics) -> jax.Array:
        """Whether it detects each of its entities."""
        return self.recall(physics, "detected") if self._retains else self._look(physics)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        physics = physics.kinematics()
        return self._record(physics, self._look(physics))

    def before_step(self, physics: Physics, key: jax.Array) -> Physics:
        return self.remember(physics, detected=False)

    def after_substep(self, physics: Physics, key: jax.Array) -> Physics:
        return self._record(physics, self._look(physics) | self.detected(physics))

    def _look(self, physics: Physics) -> jax.Array:
        zone = physics.bind(self.site)

        def detects(entity: Entity) -> jax.Array:
            is_within = jnp.abs(physics.bind(entity.geoms).xpos - zone.xpos) < zone.size
            return (is_within[:, : self._axes].all(1) != self._is_inverted).any()

        return jnp.stack([detects(x) for x in self._entities])

    def _record(self, physics: Physics, detected: jax.Array) -> Physics:
        if self._is_visible:
            colour = jnp.where(detected.any(), jnp.array(_OCCUPIED), jnp.array(_CLEAR))
            physics = physics.bind(self.site).set(rgba=colour)
        return self.remember(physics, detected=detected)
