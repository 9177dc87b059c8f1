"""The walkers, arenas, props and variations that no registered task uses, against dm_control's."""

import functools
from unittest import mock

import jax
import labmaze
import numpy as np
import pytest
from dm_control import composer
from dm_control.composer.observation import observable
from dm_control.composer.variation import distributions, noises
from dm_control.entities import props as their_props
from dm_control.locomotion import arenas, props, soccer, tasks, walkers
from dm_control.locomotion.arenas import padded_room
from dm_control.locomotion.soccer import camera as their_camera
from dm_control.locomotion.walkers import cmu_humanoid, fruitfly_v2, rescale
from dm_control.viewer import util
from scipy import stats

import mjxctrl
from mjxctrl import locomotion, manipulation, variations
from mjxctrl.adapters import viewer
from mjxctrl.composer.environment import compiled_task
from mjxctrl.entities.arenas import maze_text
from mjxctrl.tasks.locomotion.base import Locomotion
from tests import clips
from tests.parity import composed, matches, their_tracking
from tests.parity.test_locomotion import their_corridor, their_env

KEY = jax.random.key(0)


def model_of(env):
    return compiled_task(env).backend.mj_model


def assert_same_steps(ours, theirs, actions):
    theirs.reset()
    expected = [theirs.step(x) for x in actions]
    _, timesteps = jax.lax.scan(ours.step, ours.reset(KEY)[0], actions)
    assert list(timesteps.observation) == list(expected[0].observation)
    for name, x in timesteps.observation.items():
        np.testing.assert_allclose(
            x, [y.observation[name] for y in expected], 1e-6, 1e-6, err_msg=name
        )


def their_rescaled_humanoid():
    walker = cmu_humanoid.CMUHumanoid()
    rescale.rescale_humanoid(walker, 0.8, 1.1, 45)
    return walker


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (locomotion.JumpingBall, walkers.JumpingBallWithHead),
        (
            functools.partial(locomotion.CMUHumanoid, position_control=False),
            cmu_humanoid.CMUHumanoid,
        ),
    ],
    ids=["jumping_ball", "torque_cmu"],
)
def test_a_walker_in_a_corridor(own, other, float64):
    theirs = composed.without_cameras(their_corridor(other()))
    arena = locomotion.EmptyCorridor(100, 10)
    task = locomotion.RunThroughCorridor(own(), arena, start_position=(0.5, 0, 0))
    ours = mjxctrl.Env(task, control_timestep=0.025, time_limit=30, backend="mujoco")
    composed.assert_same_physics(model_of(ours), theirs.physics.model.ptr, "walker/")
    theirs.reset()
    composed.assert_same_specs(ours, theirs)
    actions = np.random.default_rng(0).uniform(-1, 1, (6, *ours.action_spec().shape))
    assert_same_steps(ours, theirs, actions)


def test_rescaling():
    theirs = their_corridor(their_rescaled_humanoid())
    walker, arena = (
        locomotion.CMUHumanoid(position_control=False),
        locomotion.EmptyCorridor(100, 10),
    )
    walker.rescale(0.8, 1.1, 45)
    task = locomotion.RunThroughCorridor(walker, arena)
    composed.assert_same_physics(arena.model.compile(), theirs.physics.model.ptr, "walker/")
    _, timestep = mjxctrl.Env(task, backend="mujoco").reset(KEY)
    assert timestep.observation["walker/body_height"] == pytest.approx(0.8 * 0.94)
    with pytest.raises(ValueError, match="mass must be a positive number"):
        walker.rescale(1, mass=0)


class FlyStanding(composer.NullTask):
    def __init__(self, fly):
        super().__init__(arenas.Floor())
        self.fly = fly
        fly.create_root_joints(self.root_entity.attach(fly))
        self.set_timesteps(2e-3, 1e-4)

    def initialize_episode(self, physics, random_state):
        self.fly.reinitialize_pose(physics, random_state)

    def before_step(self, physics, action, random_state):
        self.fly.apply_action(physics, action, random_state)

    def action_spec(self, physics):
        return self.fly.get_action_spec(physics)


class Standing(Locomotion):
    ends_with_forward = False

    def initialize(self, physics, key):
        return self.walker.stand(physics)

    def reward(self, physics):
        return 0.0


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ({}, {}),
        pytest.param(
            {"legs": False, "wings": True, "mouth": True, "antennae": True, "joint_filter": 0},
            {"body_pitch_angle": 40, "stroke_plane_angle": 10},
            marks=pytest.mark.sweep,
        ),
    ],
    ids=["walking", "flying"],
)
def test_the_fruit_fly(own, other, float64):
    renamed = {x if "filter" in x else f"use_{x}": y for x, y in own.items()}
    their_fly = fruitfly_v2.FruitFly(**renamed, **other)
    fly = locomotion.FruitFly(**own, **{x.removesuffix("_angle"): y for x, y in other.items()})
    for wing in ("wing_left", "wing_right") if other else ():
        for geom in fly.model.find("body", wing).geoms:
            geom.quat *= -1  # The same rotation, with dm_control's sign.
    senses = their_fly.observables
    usual = [*senses.proprioception, *senses.kinematic_sensors, *senses.dynamic_sensors]
    by_name = senses.as_dict(fully_qualified=False)
    enabled = {name for name, x in fly.observables.items() if x.enabled}
    assert enabled == {name for name, x in by_name.items() if x in usual} - {"sensors_framequat"}
    for name in fly.observables.keys() - {"orientation", "prev_action"}:
        fly.observables[name].enabled = by_name[name].enabled = True
    theirs = composer.Environment(
        FlyStanding(their_fly),
        strip_singleton_obs_buffer_dim=True,
        recompile_mjcf_every_episode=False,
    )
    task = Standing(fly, locomotion.Floor(), physics_timestep=1e-4)
    ours = mjxctrl.Env(task, control_timestep=2e-3, backend="mujoco")
    composed.assert_same_physics(model_of(ours), theirs.physics.model.ptr, "walker/")
    theirs.reset()  # It compiles once more.
    # The two round differently as they turn legs and wings, and contacts magnify the last bits.
    for field in "body_quat body_iquat body_invweight0 dof_invweight0 geom_quat".split():
        getattr(theirs.physics.model, field)[:] = getattr(model_of(ours), field)
    spec = ours.action_spec()
    assert spec == theirs.action_spec()
    actions = np.random.default_rng(0).uniform(spec.minimum, spec.maximum, (4, *spec.shape))
    assert_same_steps(ours, theirs, actions)


def test_a_padded_room_is_laid_out_as_dm_controls():
    theirs, room = (
        padded_room.PaddedRoom(3, 2, np.random.RandomState(0)),
        locomotion.PaddedRoom(3, targets=2),
    )
    expected = []
    for _ in range(600):
        theirs.regenerate()
        expected.append(maze_text.parse(str(theirs.entity_layer)))
    layouts = np.array(jax.vmap(room.draw)(jax.random.split(KEY, 600)))
    for kind in range(4):
        own, other = layouts == kind, np.array(expected) == kind
        np.testing.assert_array_equal(own.sum((1, 2)), other.sum((1, 2)))
        np.testing.assert_array_equal(own.any(0), other.any(0))
        np.testing.assert_allclose(own.mean(0), other.mean(0), atol=0.08)
    model = room.model.compile()
    assert 4 * model.geom_size[1:, :2].prod(1).sum() == 24 * 2.0**2


def test_a_single_goal_is_rewarded_and_repeated_as_dm_controls(float64):
    text = "*****\n*PG *\n*   *\n*****\n"
    maze = arenas.MazeWithTargets(labmaze.FixedMazeWithRandomGoals(text), 2.0, 2.0)
    options = {"max_repeats": 2, "aliveness_reward": 0.01}
    task = tasks.RepeatSingleGoalMaze(
        walkers.Ant(), maze, props.TargetSphere(0.9, 0.5), 7.0,
        randomize_spawn_rotation=False, physics_timestep=0.005, control_timestep=0.05,
        contact_termination=False, **options,
    )  # fmt: skip
    theirs = composed.without_cameras(their_env(task, 0))
    task = locomotion.SingleGoal(
        locomotion.Ant(), locomotion.TextMaze(text), target_radius=0.9,
        target_height=0.5, target_reward=7.0, random_yaw=False, ends_on_fall=False, **options,
    )  # fmt: skip
    ours = mjxctrl.Env(task, control_timestep=0.05, backend="mujoco")
    (state, timestep), expected, rewards = ours.reset(KEY), theirs.reset(), []
    while not expected.last():
        theirs.physics.data.qpos[0] += 0.3
        theirs.physics.forward()
        state = state.replace(physics=state.physics.named.data.qpos.at[0].add(0.3))
        (state, timestep), expected = ours.step(state, np.ones(8)), theirs.step(np.ones(8))
        actual = composed.outcome(jax.device_get(timestep))
        np.testing.assert_allclose(actual, composed.outcome(expected), 1e-6, 1e-6)
        rewards.append(expected.reward)
    assert rewards.count(7.01) == state.metrics["touches"] == 3


SHAPES = {
    "sphere": [0.1],
    "capsule": [0.1, 0.2],
    "cylinder": [0.1, 0.2],
    "ellipsoid": [0.1, 0.2, 0.15],
    "box": [0.1, 0.2, 0.15],
}
ZONES = [
    {"position": (0, 0, 0.8), "size": (0.5, 0.5, 0.05)},
    {"position": (0, 0, 0.8), "size": (0.5, 0.5, 0.05), "retain_substep_detections": True},
    {"position": (1.2, 0), "size": (0.3, 1), "inverted": True, "visible": True},
]


class Thrown(mjxctrl.Task):
    def __init__(self):
        self.floor = locomotion.Floor()
        self.props = [manipulation.Primitive(x, y, mass=2) for x, y in SHAPES.items()]
        for name, prop in zip(SHAPES, self.props, strict=True):
            self.floor.attach(prop, name=name, freejoint=True)
        self.zones = [manipulation.PositionDetector(**x, entities=self.props[:2]) for x in ZONES]
        for zone in self.zones:
            self.floor.attach(zone)

    def build(self):
        return self.floor

    def initialize(self, physics, key):
        for i, prop in enumerate(self.props):
            physics = prop.set_pose(physics, np.array([i, 0, 1.0]))
            physics = prop.set_velocity(physics, np.array([1.0, 0, 0]), np.array([1.0, 2, 3]))
        return physics

    def observe(self, physics):
        return {"detected": jax.numpy.stack([x.detected(physics) for x in self.zones])}

    def reward(self, physics):
        return 0.0


class TheirThrown(composer.NullTask):
    def __init__(self):
        super().__init__(arenas.Floor())
        self.props = [their_props.Primitive(x, y, name=x, mass=2) for x, y in SHAPES.items()]
        for prop in self.props:
            self.root_entity.add_free_entity(prop)
            for name in ("position", "orientation", "linear_velocity", "angular_velocity"):
                getattr(prop.observables, name).enabled = True
        self.zones = []
        for zone in map(dict, ZONES):
            self.zones.append(their_props.PositionDetector(zone.pop("position"), **zone))
            self.zones[-1].register_entities(*self.props[:2])
            self.root_entity.attach(self.zones[-1])
        self.detected = observable.Generic(
            lambda _: [[x in zone.detected_entities for x in self.props[:2]] for zone in self.zones]
        )
        self.detected.enabled = True
        self.set_timesteps(0.1, 0.002)

    @property
    def task_observables(self):
        return {"detected": self.detected}

    def initialize_episode(self, physics, random_state):
        for i, prop in enumerate(self.props):
            prop.set_pose(physics, [i, 0, 1])
            prop.set_velocity(physics, [1, 0, 0], [1, 2, 3])


def test_primitive_props_and_position_detectors(float64):
    ours, theirs = (
        mjxctrl.Env(Thrown(), control_timestep=0.1, backend="mujoco"),
        their_env(TheirThrown(), 0),
    )
    (state, _), _, seen = ours.reset(KEY), theirs.reset(), []
    for _ in range(7):
        (state, timestep), expected = ours.step(state, np.zeros(0)), theirs.step([])
        assert list(timestep.observation) == list(expected.observation)
        for name, x in expected.observation.items():
            np.testing.assert_allclose(
                np.squeeze(timestep.observation[name]), x, 1e-6, 1e-6, err_msg=name
            )
        seen.append(expected.observation["detected"])
    assert np.ptp(np.array(seen, int), 0).any(1).all(), "Each zone's answer changes."
    assert np.sum(seen, 0)[1, 0] > np.sum(seen, 0)[0, 0]


def test_the_tracking_camera():
    ours, _ = matches.pair("boxhead")
    settings = {"min_distance": 8, "distance_factor": 1.5, "smoothing_update_speed": 0.3}
    own, other = (
        locomotion.soccer.TrackingCamera(**settings),
        their_camera.MultiplayerTrackingCamera(**settings),
    )
    other.after_compile(matches.pair("boxhead")[1].physics)
    state, _ = ours.reset(KEY)
    for step in range(4):
        bodies = [x.root_body for x in (ours.task.ball, *ours.task.walkers)]
        (other.after_step if step else other.initialize_episode)(state.physics.bind(bodies).xpos)
        camera, (lookat, *rest) = own.follow(ours, state), other.camera.get_pose()
        actual = [*camera.lookat, camera.distance, camera.azimuth, camera.elevation]
        np.testing.assert_allclose(actual, [*lookat, *rest], 1e-5, 1e-5)
        state, _ = ours.step(state, np.ones(ours.action_spec().shape))
    assert ours.render(state, camera, 12, 16).std() > 0


def test_humanoids_kick_off_as_dm_controls_do_from_its_clip():
    path = clips.downloaded(2019)
    their_tracking.mend_loader()
    with mock.patch.object(soccer.mocap.cmu_mocap_data, "get_path_for_cmu", return_value=path):
        theirs = soccer.load(1, random_state=0, walker_type=soccer.WalkerType.HUMANOID)
    ours = mjxctrl.load("soccer/humanoid", backend="mujoco", team_size=1, clips=path)
    ((_, features),) = clips.read(2019).values()
    postures = np.hstack([features["joints"], features["joints_velocity"]])
    postures[-1, 56:] = 0

    def frame_of(qpos, qvel):
        """Of the last player, whose root must be upright and at rest."""
        assert qpos[-61] == pytest.approx(0.94)
        assert not qvel[-62:-56].any()
        distances = np.abs(postures - np.append(qpos[-56:], qvel[-56:])).max(1)
        assert distances.min() < 1e-5
        return distances.argmin()

    for _ in range(3):
        theirs.task._initializer(theirs.task, theirs.physics, theirs.random_state)
        frame_of(theirs.physics.data.qpos, theirs.physics.data.qvel)
    data = jax.vmap(ours.reset)(jax.random.split(KEY, 64))[0].physics.data
    frames = list(map(frame_of, np.array(data.qpos), np.array(data.qvel)))
    assert stats.kstest(frames, stats.uniform(0, len(postures)).cdf).pvalue > 1e-3


class Replayed:
    """Stands in for a `RandomState`, with given standard normal numbers."""

    def __init__(self, numbers):
        self.numbers = iter(numbers)

    def normal(self, loc=0.0, scale=1.0, size=None):
        return loc + scale * next(self.numbers)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (variations.RandomWalk(0.3, 4), lambda: distributions.BiasedRandomWalk(0.3, 4)),
        (variations.RandomWalk(0.3, 0), lambda: distributions.BiasedRandomWalk(0.3, 0)),
        (
            variations.Additive(variations.Normal(1, 0.2), cumulative=True),
            lambda: noises.Additive(distributions.Normal(1, 0.2), cumulative=True),
        ),
        (
            variations.Multiplicative(variations.Normal(1, 0.2), cumulative=True),
            lambda: noises.Multiplicative(distributions.Normal(1, 0.2), cumulative=True),
        ),
    ],
)
def test_variations_with_memory_from_the_same_random_numbers(own, other):
    numbers, other = np.random.default_rng(0).normal(size=10), other()
    memory, expected, rng = (), 2.0, Replayed(numbers)
    for number in numbers:
        with mock.patch.object(jax.random, "normal", return_value=number):
            actual, memory = own.step(KEY, memory, 2.0)
        expected = other(2.0, expected, rng)
        np.testing.assert_allclose(actual, expected, 1e-5)


def test_the_viewers_speed_keys():
    theirs, speed = util.TimeMultiplier(1.0), 1.0
    for key in "=-------=-=======":
        (theirs.increase if key == "=" else theirs.decrease)()
        speed = viewer.changed_speed(speed, [ord(key), ord("x")])
        assert speed == theirs.get()
