import functools

import jax
import numpy as np
import pytest
from dm_control import mjcf
from dm_control.locomotion import arenas, soccer
from scipy import stats
from scipy.spatial.transform import Rotation

import mjxctrl
from mjxctrl import locomotion
from tests.parity import bounds, composed, matches
from tests.support import Batched, moved_to, quick_only, stack, take

WALKERS = quick_only(["boxhead", "ant", "humanoid"], ["boxhead"])
MOMENTS = [
    matches.open_play,
    matches.tackle,
    matches.kick,
    matches.off_the_post,
    matches.against_the_wall,
    matches.rolled_out,
    matches.shot,
    matches.shot_at_home,
]
ONGOING = {"terminate_on_goal": False, "possession_stats": True}


def stage(ours, theirs, moment, rng):
    """Our state at a moment that is staged in a new episode of dm_control's."""
    theirs.reset()
    for _ in range(8):
        action = matches.random_action(ours, rng)
        theirs._hooks.before_step(theirs.physics, action, rng)
        theirs.physics.step(10)
    moment(theirs, rng)
    return matches.adopt(ours, theirs)


def step_both(ours, theirs, state, rng):
    action = matches.random_action(ours, rng)
    after, timestep = ours.step(state, action)
    return after, timestep, matches.step_alike(theirs, action, ours, state, after)


def test_boxhead_is_dm_controls():
    arena, theirs, walker, oracle = (
        locomotion.Floor(), arenas.Floor(), locomotion.BoxHead(), soccer.BoxHead()
    )  # fmt: skip
    walker.enter(arena)
    oracle.create_root_joints(theirs.attach(oracle))
    for name in ("eye_l", "eye_r"):  # These are massless, and only for show.
        walker.model.delete(walker.model.find("site", name))
        oracle.mjcf_model.find("geom", name).remove()
    oracle.mjcf_model.find("geom", "top_down_cam_box").remove()
    physics = mjcf.Physics.from_mjcf_model(theirs.mjcf_model)
    composed.assert_same_physics(arena.model.compile(), physics.model.ptr, "walker/")


@pytest.mark.parametrize("walker", WALKERS)
def test_specs_equal_dm_controls(walker, float64):
    env, theirs = matches.pair(walker)
    ours = mjxctrl.adapters.to_dm_env(env)
    assert (ours.control_timestep(), env.time_limit) == (0.025, theirs._time_limit)
    assert ours.action_spec() == theirs.action_spec()
    assert ours.action_spec()[-1].name == theirs.action_spec()[-1].name
    assert ours.reward_spec() == theirs.reward_spec()
    assert ours.discount_spec() == theirs.discount_spec()
    for own, expected in zip(ours.observation_spec(), theirs.observation_spec(), strict=True):
        assert list(own.items()) == list(expected.items())


@pytest.mark.parametrize("walker", WALKERS)
def test_one_step(walker, float64):
    (ours, theirs), rng, rewards = matches.pair(walker), np.random.default_rng(0), []
    for moment in MOMENTS:
        state = stage(ours, theirs, moment, rng)
        after, timestep, expected = step_both(ours, theirs, state, rng)
        assert matches.error(timestep, expected) < 1e-8, moment.__name__
        rewards.append([*timestep.reward, timestep.discount, timestep.last()])
        if moment is matches.rolled_out:
            assert after.physics.data.qpos[2] > 0.45
    assert rewards == [[0, 0, 0, 0, 1, 0]] * 6 + [[1, 1, -1, -1, 0, 1], [-1, -1, 1, 1, 0, 1]]


@pytest.mark.parametrize("walker", WALKERS)
def test_the_pitch_and_the_ball_are_dm_controls(walker, float64):
    assert_same_pitch(*matches.pair(walker))


def assert_same_pitch(ours, theirs):
    model, expected = ours.to_mujoco(matches.adopt(ours, theirs))[0], theirs.physics.model.ptr
    own, other = (
        [i for i in range(m.ngeom) if m.geom_conaffinity[i] and m.geom_bodyid[i] <= ball]
        for m in (model, expected)
        for ball in [m.body("soccer_ball/").id]
    )
    solid = model.geom_type[own] != 0
    for field in composed.PHYSICAL["geom"].split():
        actual, wanted = (
            getattr(m, f"geom_{field}")[i] for m, i in [(model, own), (expected, other)]
        )
        if field == "quat":
            actual, wanted = (
                Rotation.from_quat(x, scalar_first=True).apply([0, 0, 1]) for x in (actual, wanted)
            )
        rows = solid if field == "size" else ...
        np.testing.assert_allclose(actual[rows], wanted[rows], 0, 1e-12, err_msg=field)
    assert model.body("soccer_ball/").mass == expected.body("soccer_ball/").mass


@pytest.mark.sweep
@pytest.mark.parametrize("walker", ["boxhead", "humanoid"])
def test_a_field_box_and_players_that_pass_through_each_other(walker, float64):
    options = {"enable_field_box": True, "disable_walker_contacts": True, "team_size": 1}
    (ours, theirs), rng = matches.pair(walker, **options), np.random.default_rng(0)
    assert_same_pitch(ours, theirs)
    for moment in (matches.tackle, matches.kick, matches.at_the_touchline, matches.shot):
        state = stage(ours, theirs, moment, rng)
        after, timestep, expected = step_both(ours, theirs, state, rng)
        assert matches.error(timestep, expected) < 1e-8, moment.__name__
        if moment is matches.at_the_touchline:
            assert after.physics.data.qvel[1] < 0.5 * state.physics.data.qvel[1]


@pytest.mark.sweep
@pytest.mark.parametrize("walker", ["boxhead", "ant"])
def test_play_goes_on_after_a_goal(walker, float64):
    (ours, theirs), rng = matches.pair(walker, **ONGOING), np.random.default_rng(0)
    state = stage(ours, theirs, matches.shot, rng)
    for rewards in ([1, 1, -1, -1], [0] * 4, [0] * 4):  # A kick-off, its throw-in, and play.
        state, timestep, expected = step_both(ours, theirs, state, rng)
        assert matches.error(timestep, expected) < 1e-8
        assert (list(timestep.reward), timestep.mid(), timestep.discount) == (rewards, True, 1)
    assert dict(state.metrics) == {"home_goals": 1, "away_goals": 0}


@pytest.mark.sweep
def test_possession_through_passes_an_interception_and_a_throw_in(float64):
    (ours, theirs), rng = matches.pair("boxhead", **ONGOING), np.random.default_rng(0)
    state, events = stage(ours, theirs, matches.open_play, rng), []

    def touch(player):
        return functools.partial(matches.kick, player=player)

    def fly(speed):
        return lambda *_: matches.put_ball(theirs, (-10, 1, 9), (speed, 0, 0))

    play = [
        fly(300), touch(0), touch(0), fly(240), touch(1), fly(440), touch(2), fly(640), touch(0),
        fly(240), matches.rolled_out, touch(0),
    ]  # fmt: skip
    for moment in play:
        moment(theirs, rng)
        physics = matches.adopt(ours, theirs).physics.replace(_memory=state.physics._memory)
        if theirs.task.ball._pos_at_last_step is not None:
            theirs.task.ball._pos_at_last_step = theirs.physics.bind(
                theirs.task.ball.geom
            ).xpos.copy()
        state, timestep, expected = step_both(ours, theirs, state.replace(physics=physics), rng)
        assert matches.error(timestep, expected) < 1e-8
        seen = {k: x for k, x in timestep.observation.items() if "ed_ball" in k}
        events.append(
            {
                k.removeprefix("stats_"): np.flatnonzero(x).tolist()
                for k, x in seen.items()
                if x.any()
            }
        )
    assert list(seen) == list(expected.observation[0])[-8:]
    assert events[1] == events[-1] == {"i_received_ball": [0], "opponent_intercepted_ball": [2, 3]}
    assert events[2] == {}
    assert events[4] == {"i_received_ball": [1], "i_received_ball_5m": [1]}
    assert events[6]["opponent_intercepted_ball_10m"] == [0, 1]
    assert events[8]["i_received_ball_15m"] == [0]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("walker", "team_size", "backend"),
    [("boxhead", 2, "mjx"), ("boxhead", 2, "kernel"), ("ant", 2, "mjx"), ("humanoid", 1, "mjx")],
)
def test_one_step_on_a_fast_backend(walker, team_size, backend, precision):
    batch = Batched(mjxctrl.load(f"soccer/{walker}", team_size=team_size, backend=backend))
    matches.pair.cache_clear()  # Its moments would depend on the tests before this one.
    rng, errors = np.random.default_rng(0), []
    for moment in MOMENTS * 2:
        with jax.enable_x64():
            ours, theirs = matches.pair(walker, team_size=team_size)
            state = jax.device_get(stage(ours, theirs, moment, rng))
        action = matches.random_action(ours, rng)
        after, timestep = take(composed.step_on(batch, *stack([(state, action)])), 0)
        expected = matches.step_alike(theirs, action, batch.env, moved_to(batch.env, state), after)
        errors.append(matches.error(timestep, expected))
    bounds.check(f"soccer/{walker}", backend, errors, [x.__name__ for x in MOMENTS * 2])
    np.testing.assert_array_less([np.median(errors), max(errors)], [1e-3, 3e-2])


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("walker", "options"),
    [("boxhead", {}), ("ant", {"keep_aspect_ratio": True}), ("humanoid", {"team_size": 1})],
)
def test_starts_are_distributed_as_dm_controls(walker, options):
    (ours, theirs), rng, count = matches.pair(walker, **options), np.random.RandomState(0), 400
    states, _ = jax.vmap(ours.reset)(jax.random.split(jax.random.key(0), count))
    sizes = np.array(jax.vmap(ours.task.pitch.size)(states.physics), float)
    assert not states.status.any()
    assert not states.physics.data.qvel.any()

    def start():
        theirs.task.arena.initialize_episode_mjcf(rng)  # The pitch's size, with no compile.
        theirs.physics.reset()
        theirs.task.initialize_episode(theirs.physics, rng)
        return np.hstack([theirs.task.arena.size, theirs.physics.data.qpos])

    def features(rows):
        """With the pitch's aspect, and the ball's and the first player's share of it."""
        shares = rows[:, [2, 3, 9, 10]] / rows[:, [0, 1, 0, 1]]
        return np.column_stack([rows, rows[:, 0] / rows[:, 1], shares]).T

    expected = features(np.array([start() for _ in range(count)]))
    matches.pair.cache_clear()  # Its pitch is no longer the compiled one.
    actual = features(np.hstack([sizes, states.physics.data.qpos]))
    for i, (own, other) in enumerate(zip(actual, expected, strict=True)):
        if np.ptp(other) < 1e-9:
            np.testing.assert_allclose(own, other, atol=1e-6, err_msg=str(i))
        else:
            assert stats.ks_2samp(own, other).pvalue > 1e-3, i
