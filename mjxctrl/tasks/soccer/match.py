"""The rules: kick-off, goals and throw-ins."""

import re
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import specs

from mjxctrl import rotations
from mjxctrl.composer.entity import all_joints
from mjxctrl.composer.initializers.sampling import resample
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.entities.arenas.pitch import FIELD_BOX_BIT, TEAM_COLOURS, Pitch
from mjxctrl.entities.props.ball import SoccerBall
from mjxctrl.entities.walkers.walker import Walker, keep_upright_pose
from mjxctrl.physics.physics import Physics, backend_of
from mjxctrl.physics.transforms.batching import choose
from mjxctrl.physics.transforms.subsets import where_needed
from mjxctrl.tasks.soccer.possession import Possession
from mjxctrl.tasks.soccer.senses import Senses

_TIMESTEP = 0.005
_DROP_HEIGHT = 0.5  # Of the ball, at a kick-off or a throw-in.
_START_AREA = 0.6  # As a share of the pitch's length and width.
_THROW_IN = 0.7, 0.9  # The ball comes back to this share of its x and of its y.
_TRIES = 101
_BENCH_SPACING = 2.5


class Soccer(Task):
    """A goal gives 1 to each player of one team and -1 to the others.

    Args:
      walkers: The home team and then the away team: as many each, and all of one build.
      pitch: The arena.
      ball: The ball.
      disable_walker_contacts: Lets players pass through each other, and through themselves.
      terminate_on_goal: If not, a goal is followed by a kick-off on the same pitch.
      possession_stats: Observes who received or intercepted the ball.
      postures: The joints' positions and velocities, (frames, 2, joints). At a kick-off each
        player takes one frame at random, and without them it stands upright.
    """

    num_players: int

    def __init__(
        self,
        walkers: Sequence[Walker],
        pitch: Pitch,
        ball: SoccerBall,
        *,
        disable_walker_contacts: bool = False,
        terminate_on_goal: bool = True,
        possession_stats: bool = False,
        postures: np.ndarray | None = None,
    ):
        self._postures = postures
        self.walkers, self.pitch, self.ball = list(walkers), pitch, ball
        self.num_players, self._terminate_on_goal = len(walkers), terminate_on_goal
        self._team = np.repeat(np.arange(2, dtype=np.int32), len(walkers) // 2)
        pitch.model.option.timestep = _TIMESTEP
        pitch.attach(ball, freejoint=True)
        sideline = pitch.model.find("camera", "sideline")
        sideline.mode, sideline.targetbody = parts.LOOK_AT_COM, ball.namespace
        if pitch.has_field_box:
            ball.geom.contype |= FIELD_BOX_BIT
        for i, walker in enumerate(walkers):
            team, number = divmod(i, len(walkers) // 2)
            walker.enter(pitch, f"{list(TEAM_COLOURS)[team]}{number}")
            _set_aside(walker, _BENCH_SPACING * np.array([team - 0.5, number, 1]))
            for geom in walker.geoms if disable_walker_contacts else ():
                geom.contype = 0
        self._senses = Senses(self.walkers, self._team, pitch, ball)
        self._possession = Possession(self.walkers, self._team, ball) if possession_stats else None

    def build(self) -> Pitch:
        return self.pitch

    def action_spec(self, actuators: specs.BoundedArray) -> specs.BoundedArray:
        names = "\t".join(x.name for x in self.walkers[0].actuators)
        return super().action_spec(actuators).replace(name=names)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        size_key, start_key = jax.random.split(key)
        physics = self._kick_off(self.pitch.draw_size(physics, size_key), start_key)
        physics = self.remember(
            physics,
            scored=np.zeros(2, bool),  # By each team, in this step.
            goals=np.zeros(2, np.int32),
            was_out=False,  # When the last step ended, before any kick-off.
            is_throwing=False,
            throw_to=jnp.zeros(7),
            velocity_out=jnp.zeros(6),
        )
        return self._possession.initialize(physics, key) if self._possession else physics

    def before_step(self, physics: Physics, key: jax.Array) -> Physics:
        centre, (_, quaternion) = self.ball.centre(physics), self.ball.get_pose(physics)
        is_out = self.recall(physics, "was_out") | self.pitch.is_out(physics, centre)
        if self._possession:
            is_loose = is_out | self.recall(physics, "scored").any()
            physics = choose(is_loose, self._possession.initialize(physics, key), physics)
            physics = self._possession.before_step(physics, key)
        spot = centre[:2] * jax.random.uniform(key, (2,), float, *_THROW_IN)
        return self.remember(
            physics,
            scored=False,
            was_out=False,
            is_throwing=is_out,
            throw_to=jnp.hstack([spot, _DROP_HEIGHT, quaternion]),
            velocity_out=jnp.hstack(self.ball.get_velocity(physics)),
        )

    def after_substep(self, physics: Physics, key: jax.Array) -> Physics:
        physics = choose(self.recall(physics, "is_throwing"), self._throw_in(physics), physics)
        conceded = self.pitch.in_goals(physics, self.ball.centre(physics))
        physics = self.remember(physics, scored=self.recall(physics, "scored") | conceded[::-1])
        return self._possession.after_substep(physics, key) if self._possession else physics

    def after_step(self, physics: Physics, key: jax.Array) -> Physics:
        scored = self.recall(physics, "scored")
        physics = self.remember(physics, goals=self.recall(physics, "goals") + scored)
        if self._possession:
            physics = self._possession.after_step(physics, key)
        if self._terminate_on_goal:
            return physics
        # A ball in a goal is off the field, so in dm_control a throw-in follows the kick-off.
        is_out = self.pitch.is_out(physics, self.ball.centre(physics))
        physics = self.remember(physics, was_out=is_out)
        return where_needed(
            scored.any(),
            lambda x: self._kick_off(*x).forward(),
            jax.lax.stop_gradient((physics, key)),
            physics,
            backend_of(physics).parallelism,
        )

    def observe(self, physics: Physics) -> Mapping[str, jax.Array]:
        seen = self._senses(physics, self.recall(physics, "scored"))
        return seen | self._possession.observe(physics) if self._possession else seen

    def reward(self, physics: Physics) -> jax.Array:
        scored = self.recall(physics, "scored").astype(float)
        return scored[self._team] - scored[1 - self._team]

    def terminated(self, physics: Physics) -> jax.Array:
        return self.recall(physics, "scored").any() & self._terminate_on_goal

    def metrics(self, physics: Physics) -> Mapping[str, jax.Array]:
        home, away = self.recall(physics, "goals")
        return {"home_goals": home, "away_goals": away}

    def _kick_off(self, physics: Physics, key: jax.Array) -> Physics:
        """Scatters all until no two players touch. Limbs keep their speed, as in dm_control."""
        reach, first = _START_AREA * self.pitch.size(physics), self.walkers[0]
        joints = [joint for walker in self.walkers for joint in all_joints(walker)]

        def draw(physics: Physics, key: jax.Array) -> Physics:
            def posture(spot: jax.Array, yaw: jax.Array) -> jax.Array:
                return first.stand(physics, jnp.append(spot, 0), yaw).bind(all_joints(first)).qpos

            spot_key, yaw_key = jax.random.split(key)
            spots = jax.random.uniform(spot_key, (1 + self.num_players, 2), float, -reach, reach)
            yaws = jax.random.uniform(yaw_key, (self.num_players,), float, -np.pi, np.pi)
            physics = physics.bind(joints).set(qpos=jax.vmap(posture)(spots[1:], yaws).ravel())
            if self._postures is not None:
                frames = jax.random.choice(jax.random.fold_in(key, 2), self._postures, yaws.shape)
                limbs = physics.bind([x for walker in self.walkers for x in walker.joints])
                physics = limbs.set(qpos=frames[:, 0].ravel(), qvel=frames[:, 1].ravel())
            return self.ball.set_pose(physics, jnp.append(spots[0], _DROP_HEIGHT))

        def are_apart(physics: Physics) -> jax.Array:
            return ~physics.touching_each(_across([x.geoms for x in self.walkers])).any()

        keeps = first.stand(physics.bind(joints).set(qvel=1)).bind(all_joints(first)).qvel
        speeds = physics.bind(joints).qvel * jnp.tile(keeps, self.num_players)
        physics = physics.bind(joints).set(qvel=speeds)
        physics = self.ball.set_velocity(physics, np.zeros(3), np.zeros(3))
        return resample(physics, key, draw, are_apart, _TRIES)

    def _throw_in(self, physics: Physics) -> Physics:
        """Moves the ball, after the substep that it has taken where it went out.

        dm_control moves and stops the ball first, but takes that substep with the forces on it
        where it was. So the ball has just the speed that the substep added.
        """
        gained = jnp.hstack(self.ball.get_velocity(physics)) - self.recall(physics, "velocity_out")
        pose, moved = self.recall(physics, "throw_to"), _TIMESTEP * gained
        turned = rotations.multiply(pose[3:], rotations.from_vector(moved[3:]))
        physics = self.ball.set_pose(physics, pose[:3] + moved[:3], turned)
        physics = self.ball.set_velocity(physics, gained[:3], gained[3:])
        return self.remember(physics, is_throwing=False)

    def dm_env_observation(
        self, player: int, observation: Mapping[str, np.ndarray]
    ) -> Mapping[str, np.ndarray]:
        """dm_control lists the home team before the away team, and keeps a buffer's axis."""
        others = [key for key in observation if re.match(r"(teammate|opponent)_\d", key)]
        last = "teammate" if self._team[player] else "opponent"
        moved = dict(zip(others, sorted(others, key=lambda x: x.startswith(last)), strict=True))
        return {key: observation[key][None] for key in (moved.get(x, x) for x in observation)}


def _set_aside(walker: Walker, offset: np.ndarray) -> None:
    """Moves it in the reference pose alone: a heap there would fill MuJoCo's room for contacts."""
    body = walker.root_body
    keep_upright_pose(walker)
    if not (body.geoms or body.explicitinertial):  # MuJoCo would take its `pos` for its `ipos`.
        body.explicitinertial, body.ipos = True, body.pos
    body.pos += offset
    for joint in body.joints:
        if joint.type == parts.SLIDE:
            joint.ref += offset @ joint.axis


def _across(
    groups: list[list[mujoco.MjsGeom]],
) -> list[tuple[list[mujoco.MjsGeom], list[mujoco.MjsGeom]]]:
    """Ways to split the groups in two, by each bit of their number, that part every pair."""

    def side(bit: int, value: int) -> list[mujoco.MjsGeom]:
        return [x for i, group in enumerate(groups) if i >> bit & 1 == value for x in group]

    return [(side(bit, 0), side(bit, 1)) for bit in range((len(groups) - 1).bit_length())]
