"""Touch a target twice, a set time apart."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.entities.arenas.floor import Floor
from mjxctrl.entities.props.targets import TwoTouchTarget
from mjxctrl.errors import UsageError, check_positive
from mjxctrl.physics.physics import Physics, backend_of
from mjxctrl.physics.transforms.batching import choose
from mjxctrl.physics.transforms.subsets import where_needed
from mjxctrl.tasks.locomotion.base import Locomotion

UNTOUCHED, TOUCHED_ONCE, ON_TIME, TOO_SOON, TOO_LATE = range(5)
_NEARNESS_SHARE, _NEARNESS_DECAY = 0.01, 3.0  # Of `touch_reward`, and for each metre.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TwoTouch(Locomotion):
    """Rewards a hand near the target, a first touch, and a second one on time. Then it moves.

    The observation "task_logic" is the phase, one step late as in dm_control: 0 untouched,
    1 touched once, 2 on time, 3 too soon and 4 too late. Times are in seconds.

    Attributes:
      hands: Names of bodies, whose own geoms can touch. The default is the end effectors.
      target_area: How far from the origin the target may be, along x and y. The default is half
        of a `Floor`'s size.
      target_radius: In metres.
      target_height: Of its centre, in metres.
      touch_reward: For each of the two touches.
      interval: From the first touch to the second.
      tolerance: Of the interval, either way.
      debounce: For so long after the first touch, no other counts.
      time_out: The wait for a new target after a second touch that is too soon or too late.
    """

    hands: Sequence[str] | None = None
    target_area: tuple[float, float] | None = None
    target_radius: float = 0.025
    target_height: float = 0.14
    touch_reward: float = 25.0
    interval: float = 0.8
    tolerance: float = 0.1
    debounce: float = 0.2
    time_out: float = 1.2

    ends_with_forward = False

    def __post_init__(self) -> None:
        for name in ("target_radius", "target_height", "touch_reward", "interval", "tolerance"):
            check_positive(**{name: getattr(self, name)})
        check_positive(debounce=self.debounce, time_out=self.time_out)
        if self.target_area is None and not isinstance(self.arena, Floor):
            raise UsageError("Off a Floor, TwoTouch needs a target_area.")
        if np.shape(self._area) != (2,):
            raise UsageError(f"target_area must be (x, y) in metres; got {self.target_area!r}.")
        check_positive(**{f"target_area[{i}]": x for i, x in enumerate(self._area)})
        super().__post_init__()
        if not self._hand_geoms:
            raise UsageError("TwoTouch needs hands: the names of bodies that have geoms.")
        self.arena.attach(self._target)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        yaw_key, target_key = jax.random.split(key)
        physics = self.walker.stand(physics, yaw=jax.random.uniform(yaw_key, maxval=2 * math.pi))
        physics = self._new_target(physics, target_key)
        return self.remember(physics, touches=0)

    def before_step(self, physics: Physics, key: jax.Array) -> Physics:
        physics = self.remember(physics, touches=self._target.touches(physics))
        return choose(self.recall(physics, "is_over"), self._new_target(physics, key), physics)

    def after_step(self, physics: Physics, key: jax.Array) -> Physics:
        # In dm_control, a step ends with a forward if the target has moved or changed colour.
        has_changed = self._target.touches(physics) != self.recall(physics, "touches")
        parallelism = backend_of(physics).parallelism
        physics = where_needed(has_changed, Physics.forward, physics, physics, parallelism)
        return self._change_phase(physics)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {"task_logic": self.recall(physics, "last_phase")[None]}

    def reward(self, physics: Physics) -> jax.Array:
        offsets = physics.bind(self._hands).xpos - self._target.positions(physics)
        nearness = jnp.exp(-_NEARNESS_DECAY * jnp.abs(offsets).sum(1).min())
        phase, last_phase = self.recall(physics, "phase"), self.recall(physics, "last_phase")
        scores = (phase != last_phase) & (phase <= ON_TIME)
        return self.touch_reward * (_NEARNESS_SHARE * nearness + scores)

    def _change_phase(self, physics: Physics) -> Physics:
        phase, since = self.recall(physics, "phase"), self.recall(physics, "since")
        is_waiting = self.recall(physics, "is_waiting")
        now, touches = physics.data.time, self._target.touches(physics)
        is_first = (phase == UNTOUCHED) & (touches > 0)
        is_second = (phase == TOUCHED_ONCE) & (touches > 1)
        is_late = (phase == TOUCHED_ONCE) & (now - since > self.interval + self.tolerance)
        is_soon = is_second & (now - since < self.interval - self.tolerance)
        events = [is_first, is_late, is_soon, is_second]
        new_phase = jnp.select(events, [TOUCHED_ONCE, TOO_LATE, TOO_SOON, ON_TIME], phase)
        return self.remember(
            physics,
            last_phase=phase,
            phase=new_phase,
            since=jnp.where(new_phase == phase, since, now),
            is_waiting=is_late | is_soon | (is_waiting & (now <= since + self.time_out)),
            is_over=(phase >= ON_TIME) & ~is_waiting,
        )

    def _new_target(self, physics: Physics, key: jax.Array) -> Physics:
        place = jnp.array(self._area, float) * jax.random.uniform(key, (2,), minval=-1)
        physics = self._target.place(physics, jnp.append(place, self.target_height))
        phase, no = jnp.array(UNTOUCHED, int), jnp.array(False)
        return self.remember(
            physics, last_phase=phase, phase=phase, since=jnp.zeros(()), is_waiting=no, is_over=no
        )

    @property
    def _area(self) -> Sequence[float]:
        if self.target_area is None and isinstance(self.arena, Floor):
            return [x / 2 for x in self.arena.size]
        return self.target_area  # type: ignore[return-value]

    @property
    def _hands(self) -> list[mujoco.MjsBody]:
        if self.hands is None:
            return self.walker.end_effectors
        return [self.walker.model.find("body", name) for name in self.hands]

    @property
    def _hand_geoms(self) -> list[mujoco.MjsGeom]:
        return [geom for hand in self._hands for geom in hand.geoms]

    @functools.cached_property
    def _target(self) -> TwoTouchTarget:
        return TwoTouchTarget(self.target_radius, self._hand_geoms, self.debounce)
