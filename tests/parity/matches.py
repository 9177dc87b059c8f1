"""dm_control's soccer as an oracle, and moments of play that random actions would not reach."""

import copy
import functools
from unittest import mock

import jax
import mujoco
import numpy as np
from dm_control import composer, mjcf
from dm_control.locomotion import soccer

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from tests.support import relative_error


def theirs(walker, team_size=2, possession_stats=False, **options):
    """As `soccer.load`, but that humanoids start upright, and not from a downloaded clip."""
    kind = soccer.WalkerType[walker.upper()]
    with (
        mock.patch.object(soccer.mocap, "CMUMocapInitializer", return_value=None),
        mock.patch.object(composer, "Environment", lambda **arguments: arguments),
    ):
        arguments = soccer.load(team_size, random_state=0, walker_type=kind, **options)
    task = arguments["task"]
    for player in task.players if possession_stats else ():
        soccer.InterceptionObservablesAdder()(task, player)
    return composer.Environment(**arguments, recompile_mjcf_every_episode=False)


@functools.lru_cache(2)
def pair(walker, **options):
    """Our environment on the mujoco backend, and dm_control's after a reset."""
    oracle = theirs(walker, **options)
    oracle.reset()
    return mjxctrl.load(f"soccer/{walker}", backend="mujoco", **options), oracle


def adopt(ours, oracle):
    """Our state at this moment of dm_control's match, on a pitch of its size."""
    pitch, model = ours.task.pitch, copy.copy(compiled_task(ours).backend.mj_model)
    for name, value in zip(
        ("away_wall", "left_wall"), np.diag(oracle.task.arena.size), strict=True
    ):
        model.geom(name).pos[:2] = value
    data = mujoco.MjData(model)
    for field in ("time", "qpos", "qvel", "ctrl", "qacc_warmstart"):
        setattr(data, field, getattr(oracle.physics.data.ptr, field))
    state, _ = ours.from_mujoco(model, data)
    return state.replace(physics=_resized(pitch, state.physics))


@functools.partial(jax.jit, static_argnums=0)
def _resized(pitch, physics):
    return pitch.resize(physics, pitch.size(physics))


def random_action(env, rng):
    return rng.uniform(-1, 1, env.action_spec().shape).astype(np.float32)


def error(timestep, expected):
    """The largest, over the step type, the discount, and each player's reward and observations."""
    actual = [timestep.step_type, timestep.discount, timestep.reward]
    wanted = [expected.step_type, expected.discount, expected.reward]
    for key, values in jax.device_get(timestep.observation).items():
        actual.append(values)
        wanted.append([own[key] for own in expected.observation])
    return relative_error(*([np.hstack([np.ravel(x) for x in y])] for y in (actual, wanted)))[0]


def put_ball(oracle, centre, velocity=(0, 0, 0), spin=(0, 0, 0)):
    ball, physics = oracle.task.ball, oracle.physics
    ball.set_pose(physics, np.subtract(centre, ball.geom.pos), np.array([1.0, 0, 0, 0]))
    ball.set_velocity(physics, velocity - np.cross(spin, ball.geom.pos), spin)
    physics.forward()
    for detector in (oracle.task.arena.field, *_goals(oracle)):
        detector.before_step(physics, None)
        detector.after_substep(physics, None)


def put_player(oracle, number, x, y):
    frame = oracle.physics.bind(mjcf.get_attachment_frame(_walker(oracle, number).mjcf_model))
    address = oracle.physics.model.jnt_qposadr[frame.jntadr]
    oracle.physics.data.qpos[address : address + 2] = x, y
    oracle.physics.forward()


def where(oracle, number):
    return np.array(oracle.physics.bind(_walker(oracle, number).root_body).xpos)


def open_play(oracle, rng):
    put_ball(oracle, (*rng.uniform(-3, 3, 2), _radius(oracle)), (*rng.normal(0, 3, 2), 0))


def tackle(oracle, rng):
    """Two opponents run into each other."""
    put_player(oracle, -1, *np.add(where(oracle, 0)[:2], (0.65, 0.1)))


def kick(oracle, rng, player=0):
    """The ball comes down on a player."""
    put_ball(oracle, where(oracle, player) + np.array([0.05, 0.02, 2]))
    while oracle.task.ball._geom_id not in oracle.physics.data.contact.geom:
        put_ball(oracle, oracle.physics.bind(oracle.task.ball.geom).xpos - (0, 0, 0.03), (1, 0, -6))


def shot(oracle, rng, end=1):
    """The ball crosses a goal line in the next step."""
    put_ball(oracle, (end * (oracle.task.arena.field.upper[0] - 0.05), 0.3, 0.5), (end * 6, 1, 0))


def shot_at_home(oracle, rng):
    shot(oracle, rng, end=-1)


def off_the_post(oracle, rng):
    x, y, _ = oracle.task.arena.away_goal.lower
    reach = _radius(oracle) + oracle.task.arena.away_goal._goalpost_radius
    put_ball(oracle, (x - reach - 0.03, y + 0.02, 0.6), (5, 0, 0))


def against_the_wall(oracle, rng):
    put_player(oracle, 1, 3, oracle.task.arena.size[1] - 0.3)


def at_the_touchline(oracle, rng):
    put_ball(oracle, (2, oracle.task.arena.field.upper[1] - _radius(oracle) - 0.01, 1), (1, 5, 0))


def rolled_out(oracle, rng):
    """The ball has crossed a touchline, on the ground."""
    centre = 2, oracle.task.arena.field.upper[1] + 0.05, _radius(oracle) - 1e-3
    put_ball(oracle, centre, (1, 3, 0), (-5, 2, 1))


def step_alike(oracle, action, ours, before, after):
    """dm_control's step, in which a throw-in or a kick-off draws what ours did."""
    spot = ours.task.recall(after.physics, "throw_to")[:2]
    shares = np.array(spot / _centre(ours.task.ball, before.physics)[:2])
    assert ((shares > 0.7) & (shares < 0.9)).all()
    ball, *players = np.split(np.array(after.physics.data.qpos), _first_joints(ours))
    starts = [ball[:2]]
    for qpos in players:
        is_boxhead = len(qpos) == 6
        starts += [qpos[:2], qpos[3] if is_boxhead else 2 * np.arctan2(qpos[6], qpos[3])]

    def uniform(low, high):
        return shares if np.array_equal([low, high], [[0.7] * 2, [0.9] * 2]) else starts.pop(0)

    with mock.patch.object(oracle, "_random_state", mock.Mock(uniform=uniform)):
        return oracle.step(action.astype(float))


def _first_joints(ours):
    model = compiled_task(ours).backend.mj_model
    return [model.jnt_qposadr[model.body(x.namespace).jntadr[0]] for x in ours.task.walkers]


@functools.partial(jax.jit, static_argnums=0)
def _centre(ball, physics):
    return ball.centre(physics)


def _goals(oracle):
    return oracle.task.arena.home_goal, oracle.task.arena.away_goal


def _radius(oracle):
    return oracle.task.ball.geom.size[0]


def _walker(oracle, number):
    return oracle.task.players[number].walker
