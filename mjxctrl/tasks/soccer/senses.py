"""What the players observe. Every array starts with an axis of the players."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.entities.arenas.pitch import Pitch
from mjxctrl.entities.props.ball import SoccerBall
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm

_UNFELT = ("sensors_force", "sensors_torque", "sensors_touch")
_SENSOR = mujoco.mjtSensor
_UNREAD = (
    _SENSOR.mjSENS_FORCE, _SENSOR.mjSENS_TORQUE, _SENSOR.mjSENS_TOUCH, _SENSOR.mjSENS_SUBTREELINVEL
)  # fmt: skip
_SPREAD_OUT = 5.0  # Metres from teammates, on average.

Seen = dict[str, jax.Array]


class Senses:
    """Takes over the walkers' own observables, and removes the sensors that players do not read."""

    def __init__(self, walkers: Sequence[Walker], team: np.ndarray, pitch: Pitch, ball: SoccerBall):
        self._walkers, self._team, self._pitch, self._ball = walkers, team, pitch, ball
        self._torsos = [walker.torso for walker in walkers]
        self._own = [
            name
            for name, x in walkers[0].observables.items()
            if (x.enabled and name not in _UNFELT) or name == "prev_action"
        ]
        for walker in walkers:
            for observable in walker.observables.values():
                observable.enabled = False
            for sensor in [x for x in walker.model.sensors if x.type in _UNREAD]:
                walker.model.delete(sensor)
        # For each player, the numbers of the others.
        is_mate = (team[:, None] == team) & ~np.eye(len(team), dtype=bool)
        self._teammates, self._opponents = (
            np.nonzero(x)[1].reshape(len(team), -1).astype(np.int32)
            for x in (is_mate, team[:, None] != team)
        )

    def __call__(self, physics: Physics, scored: jax.Array) -> Seen:
        own = {
            name: jnp.stack([x.observables[name].function(physics) for x in self._walkers])
            for name in self._own
        }
        return (
            own
            | self._moving_things(physics, own["end_effectors_pos"])
            | self._landmarks(physics)
            | self._statistics(physics, own["sensors_velocimeter"][:, 0], scored)
        )

    def _moving_things(self, physics: Physics, own_effectors: jax.Array) -> Seen:
        """As MuJoCo's relative frame sensors give them: in the torso's *inertial* frame."""
        torsos, count = physics.bind(self._torsos), len(self._torsos)
        origin, axes, spin = torsos.xipos, torsos.ximat.reshape(-1, 3, 3), torsos.cvel[:, :3]
        centre = physics.bind([walker.root_body for walker in self._walkers]).subtree_com
        velocity = torsos.cvel[:, 3:] + jnp.cross(spin, origin - centre)
        effectors = physics.bind([x for walker in self._walkers for x in walker.end_effectors])

        def turn(vectors: jax.Array) -> jax.Array:
            return jnp.einsum("p...i,pij->p...j", vectors, axes)

        def relative(places: jax.Array, velocities: jax.Array) -> tuple[jax.Array, jax.Array]:
            offsets = places - origin[:, None]
            swept = velocity[:, None] + jnp.cross(spin[:, None], offsets)
            return turn(offsets), turn(velocities - swept)

        ball_velocity, ball_spin = self._ball.motion(physics)
        ball_place, ball_velocity = relative(self._ball.centre(physics), ball_velocity)
        seen = {
            "ball_ego_angular_velocity": turn(ball_spin - spin),
            "ball_ego_position": ball_place[:, 0],
            "ball_ego_linear_velocity": ball_velocity[:, 0],
        }
        for role, others in {"teammate": self._teammates, "opponent": self._opponents}.items():
            places, velocities = relative(origin[others], velocity[others])
            tips = effectors.xipos.reshape(count, -1, 3)[others] - origin[:, None, None]
            features = {
                "ego_end_effectors_pos": turn(tips),
                "ego_linear_velocity": velocities,
                "ego_position": places,
                "ego_orientation": turn(axes.mT[others]),
                "end_effectors_pos": own_effectors[others],
            }
            for i in range(others.shape[1]):
                seen |= {f"{role}_{i}_{k}": x[:, i].reshape(count, -1) for k, x in features.items()}
        return seen

    def _landmarks(self, physics: Physics) -> Seen:
        """Named as the home team sees them. For the away team the pitch is turned half round."""
        ((own, far), goal), field = self._pitch.goals(physics), self._pitch.field(physics)
        points = {
            "team_goal_back_right": (own - goal)[:2],
            "team_goal_mid": own,
            "team_goal_front_left": (own + goal)[:2],
            "field_front_left": field,
            "opponent_goal_back_left": (far + goal)[:2],
            "opponent_goal_mid": far,
            "opponent_goal_front_right": (far - goal)[:2],
            "field_back_right": -field,
        }
        torsos, turned = physics.bind(self._torsos), np.array([[1, 1, 1], [-1, -1, 1]])[self._team]
        origin, axes = torsos.xpos, torsos.xmat.reshape(-1, 3, 3)

        def see(point: jax.Array) -> jax.Array:
            n = len(point)
            return jnp.einsum("pi,pij->pj", point * turned[:, :n] - origin[:, :n], axes[:, :n, :n])

        return {name: see(point) for name, point in points.items()}

    def _statistics(self, physics: Physics, forward_speed: jax.Array, scored: jax.Array) -> Seen:
        torsos, ball = physics.bind(self._torsos), self._ball.centre(physics)
        to_ball = ball - torsos.xpos
        flat = to_ball[:, :2] / (norm(to_ball[:, :2])[:, None] + 1e-7)
        closing = (flat * torsos.cvel[:, 3:5]).sum(1)
        by_team = norm(to_ball).reshape(2, -1)
        is_closest = (jnp.arange(by_team.shape[1]) == by_team.argmin(1, keepdims=True)).ravel()

        to_goal = self._pitch.goals(physics)[0][1 - self._team] - ball
        distance = norm(to_goal)
        advance = to_goal @ self._ball.motion(physics)[0] / jnp.where(distance > 0, distance, 1)

        gaps = norm(torsos.xpos[self._teammates] - torsos.xpos[:, None])
        spread = gaps.sum(1) / max(gaps.shape[1], 1)
        return {
            "stats_vel_to_ball": closing,
            "stats_closest_vel_to_ball": jnp.where(is_closest, closing, 0),
            "stats_veloc_forward": forward_speed,
            "stats_vel_ball_to_goal": advance,
            "stats_home_avg_teammate_dist": spread,
            "stats_teammate_spread_out": spread > _SPREAD_OUT,
            "stats_home_score": scored[self._team].astype(float),
            "stats_away_score": scored[1 - self._team].astype(float),
        }
