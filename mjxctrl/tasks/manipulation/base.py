"""What the manipulation tasks share: the table, the arm, and how both are set for a start."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.composer.entity import Entity
from mjxctrl.composer.initializers.sampling import resample
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.composer.observation.pixels import view
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.entities.arenas.table import Rest, Table
from mjxctrl.entities.arms.jaco import JacoArm, JacoHand
from mjxctrl.entities.arms.reaching import reach
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm
from mjxctrl.variations import AxisAngle, Uniform, Variation
from mjxctrl.variations.base import evaluate

ANY_HEADING = AxisAngle(parts.Z, Uniform(-math.pi, math.pi, shared=True))
HOVER = 1e-6  # Metres from which a brick is dropped, so that it starts clear of the table.

_ARM_BASE = (0, 0.4, 0)
_DOWN = 0, math.sqrt(0.5), math.sqrt(0.5), 0
_IMAGE_SIDE = 84
_TRIES = 100


class Manipulation(Task):
    """A Jaco arm behind a table, whose middle is the origin. Subclass it, with a `reward`.

    The action is the six joints' speeds and then the three fingers', in rad/s.

    Args:
      features: Observes where the props and the goals are.
      camera: Observes the image "front_close", (1, 84, 84, 3) uint8.

    Attributes:
      table: The root entity.
      arm: It observes its joints.
      hand: It observes its joints and its pinch site.
    """

    observables: dict[str, Observable]

    def __init__(self, *, features: bool = True, camera: bool = False):
        self.table, self.arm, self.hand = Table(), JacoArm(), JacoHand()
        self.arm.attach(self.hand, self.arm.wrist_site)
        self.table.attach(self.arm).pos = _ARM_BASE
        self._features = features
        image = view(self.table.camera, _IMAGE_SIDE)
        self.observables = {"front_close": Observable(image, buffer_size=1, enabled=camera)}

    def build(self) -> Entity:
        return self.table

    def add(self, prop: Entity, *, free: bool = True) -> None:
        """Attaches a prop to the table. It is observed only if the task has `features`."""
        self.table.attach(prop, freejoint=free)
        for observable in prop.observables.values():
            observable.enabled &= self._features

    def workspace(self, name: str, half_width: float, low: float, high: float) -> Uniform:
        """Positions in a box over the middle of the table, which a hidden site shows."""
        corners = np.array([[-half_width, -half_width, low], [half_width, half_width, high]])
        positions = Uniform(*map(tuple, corners))
        self.table.model.worldbody.add_site(
            name=name, type=parts.BOX, pos=corners.mean(0), group=3, rgba=(0, 1, 0, 0.3),
            size=np.maximum(np.ptp(corners, 0) / 2, 1e-6),
        )  # fmt: skip
        return positions

    def place_hand(
        self,
        physics: Physics,
        key: jax.Array,
        position: Variation | Sequence[float],
        ignoring: Sequence[Entity] = (),
    ) -> Physics:
        """Shuts the fingers by a random amount, and points the hand down at a drawn position.

        Draws again while that is out of reach, or the robot touches itself or anything but the
        props it is `ignoring`. If 100 draws fail, it flags `SAMPLING_EXHAUSTED`.
        """

        def draw(physics: Physics, key: jax.Array) -> Physics:
            position_key, key = jax.random.split(key)
            pose = evaluate(position, position_key), jnp.array(_DOWN)
            return reach(physics, key, self.arm.hinges, self.hand.pinch_site, *pose)

        def is_clear(physics: Physics) -> jax.Array:
            return ~physics.touching(self.arm.geoms, obstacles)

        # Without the hand's own geoms, since the fingers may touch each other.
        exempt = physics.ids("geom", [x for part in (self.hand, *ignoring) for x in part.geoms])
        obstacles = sorted(set(physics.ids("geom")).difference(exempt))
        grasp_key, key = jax.random.split(key)
        physics = self.hand.set_grasp(physics, jax.random.uniform(grasp_key))
        return resample(physics, key, draw, is_clear, _TRIES)

    def _reveal(self, name: str, function: Callable[[Physics], jax.Array]) -> None:
        """Observes a part of the goal, if the task has `features`."""
        self.observables[name] = Observable(function, buffer_size=1, enabled=self._features)


def lay(physics: Physics, prop: Entity, rest: Rest) -> Physics:
    """Settles an upright prop where it is."""
    position, _ = prop.get_pose(physics)
    physics = prop.set_pose(physics, position.at[2].set(rest.height))
    return prop.set_velocity(physics, jnp.array([0, 0, rest.speed]))


def distance(a: jax.Array, b: jax.Array) -> jax.Array:
    return norm(a - b)
