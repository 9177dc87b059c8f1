"""Who touched the ball last, and how far it has gone since."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.composer.hooks import Hooks
from mjxctrl.entities.props.ball import SoccerBall
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm

_NOBODY = -1
_PASSES = 5, 10, 15  # Metres.


class Possession(Hooks):
    """The match calls these hooks. Only the first touch of a control step counts."""

    def __init__(self, walkers: Sequence[Walker], team: np.ndarray, ball: SoccerBall):
        self._pairs = [(ball.geom, walker.geoms) for walker in walkers]
        self._team, self._ball = team, ball

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return self.remember(
            physics,
            holder=jnp.int32(_NOBODY),  # Who touched it last before this step.
            toucher=jnp.int32(_NOBODY),  # Who touched it in this step.
            travelled=jnp.zeros(()),  # Since the holder's touch.
            place=jnp.zeros(3),
        )

    def before_step(self, physics: Physics, key: jax.Array) -> Physics:
        toucher = self.recall(physics, "toucher")
        return self.remember(
            physics,
            holder=jnp.where(toucher == _NOBODY, self.recall(physics, "holder"), toucher),
            toucher=_NOBODY,
            travelled=jnp.where(toucher == _NOBODY, self.recall(physics, "travelled"), 0),
            place=self._ball.centre(physics),
        )

    def after_substep(self, physics: Physics, key: jax.Array) -> Physics:
        touches, toucher = physics.touching_each(self._pairs), self.recall(physics, "toucher")
        is_first = (toucher == _NOBODY) & touches.any()
        return self.remember(physics, toucher=jnp.where(is_first, touches.argmax(), toucher))

    def after_step(self, physics: Physics, key: jax.Array) -> Physics:
        holder, toucher = self.recall(physics, "holder"), self.recall(physics, "toucher")
        step = norm(self._ball.centre(physics) - self.recall(physics, "place"))
        step = jnp.where((holder != _NOBODY) & (toucher == _NOBODY), step, 0)
        return self.remember(physics, travelled=self.recall(physics, "travelled") + step)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        holder, toucher = self.recall(physics, "holder"), self.recall(physics, "toucher")
        team = jnp.asarray(self._team)
        is_won = (toucher != _NOBODY) & ((holder == _NOBODY) | (team[holder] != team[toucher]))
        events = {
            "i_received_ball": (jnp.arange(len(team)) == toucher) & (toucher != holder),
            "opponent_intercepted_ball": is_won & (team != team[toucher]),
        }
        travelled = self.recall(physics, "travelled")
        events |= {f"{k}_{m}m": x & (travelled > m) for m in _PASSES for k, x in events.items()}
        return {f"stats_{name}": x.astype(float) for name, x in events.items()}

    @property
    def _memory_key(self) -> str:
        return "possession"
