"""The foraging and two-touch tasks, against dm_control's."""

import copy
import functools
import itertools
import types
from typing import NamedTuple

import hypothesis
import jax
import mujoco
import numpy as np
import pytest
from dm_control import composer
from dm_control.locomotion import arenas, props, tasks, walkers
from dm_control.locomotion.examples import basic_cmu_2019, basic_rodent_2020
from hypothesis import strategies as st
from scipy import stats

import mjxctrl
from mjxctrl import locomotion
from mjxctrl.composer.environment import compiled_task
from mjxctrl.entities.arenas import maze_text
from mjxctrl.entities.props.targets import GREEN, SKY_BLUE, YELLOW
from mjxctrl.physics.physics import at_rest
from tests.parity import composed, oracle
from tests.support import quick_only, stack, take


def their_ant_maze_forage(seed):
    arena = arenas.RandomMazeWithTargets(11, 11, 3, spawns_per_room=1, targets_per_room=3)
    target = functools.partial(props.TargetSphere, radius=0.4, rgb1=(0, 0, 0.4), rgb2=(0, 0, 0.7))
    task = tasks.ManyGoalsMaze(walkers.Ant(), arena, target, 50, physics_timestep=0.005)
    return composer.Environment(task, 30, seed, strip_singleton_obs_buffer_dim=True)


THEIRS = {
    "locomotion/cmu_humanoid_maze_forage": basic_cmu_2019.cmu_humanoid_maze_forage,
    "locomotion/cmu_humanoid_heterogeneous_forage": (
        basic_cmu_2019.cmu_humanoid_heterogeneous_forage
    ),
    "locomotion/rodent_maze_forage": basic_rodent_2020.rodent_maze_forage,
    "locomotion/rodent_two_touch": basic_rodent_2020.rodent_two_touch,
    "locomotion/ant_maze_forage": their_ant_maze_forage,
}
HUMANOID, MIXED, RODENT, TWO_TOUCH, ANT = THEIRS


def load_theirs(name):
    np.random.seed(0)  # noqa: NPY002 (dm_control draws its mazes from the global state.)
    return THEIRS[name](0)


def their_layout(theirs):
    return maze_text.parse(str(theirs.task.root_entity.maze.entity_layer))


def their_targets(theirs):
    task = theirs.task
    return task._active_targets if hasattr(task, "_active_targets") else task._targets


@pytest.mark.parametrize("name", quick_only(THEIRS, [TWO_TOUCH]))
def test_model_and_specs_equal_dm_controls(name, float64):
    ours, theirs = mjxctrl.load(name, backend="mujoco", camera=True), load_theirs(name)
    theirs.reset()
    own, other = compiled_task(ours).backend.mj_model, theirs.physics.model.ptr
    composed.assert_same_physics(own, other, "walker/")
    composed.assert_same_specs(ours, theirs)
    pairs = [(0, 0), (own.ngeom - 1, other.ngeom - 1)]  # The ground, and a target.
    if name != TWO_TOUCH:
        pairs.append((own.geom("wall_0").id, other.geom("wall*_0").id))
    for (i, j), field in itertools.product(pairs, composed.PHYSICAL["geom"].split()):
        if field not in ("pos", "size"):
            np.testing.assert_array_equal(
                getattr(own.geom(i), field), getattr(other.geom(j), field)
            )
    assert own.geom_size[-1, 0] == other.geom_size[-1, 0]


class Recorder:
    """Steps dm_control, and from the same state mjxctrl."""

    def __init__(self, name):
        self.ours = mjxctrl.load(name, backend="mujoco", camera=False)
        self.theirs, self.rng = (
            composed.without_cameras(load_theirs(name)),
            np.random.default_rng(0),
        )
        self.model, self.samples = copy.copy(compiled_task(self.ours).backend.mj_model), []

    def adopt(self, target_positions):
        data = mujoco.MjData(self.model)
        for field in ("time", "qpos", "qvel", "act", "ctrl", "qacc_warmstart"):
            setattr(data, field, getattr(self.theirs.physics.data.ptr, field))
        for sphere, position in target_positions.items():
            data.mocap_pos[sphere] = position
        return self.ours.from_mujoco(self.model, data)[0]

    def step(self, moment, state, between=lambda after: None, effort=0.3):
        action = effort * oracle.random_action(self.theirs, self.rng)
        after, ours = self.ours.step(state, action)
        assert not after.status
        between(after)
        theirs = self.theirs.step(action)
        state, ours = jax.device_get((state, ours))
        self.samples.append((state, action, composed.outcome(theirs), moment, ours))
        return after, theirs


class Transitions(NamedTuple):
    states: mjxctrl.State
    actions: np.ndarray
    expected: np.ndarray
    moments: np.ndarray
    timesteps: mjxctrl.TimeStep


def record_foraging(name):
    """Walks into a wall, through every target, and in a second episode falls over."""
    recorder = Recorder(name)
    theirs, model, task = recorder.theirs, recorder.model, recorder.ours.task
    lay_out = jax.jit(
        lambda x: task.arena._lay_out(at_rest(compiled_task(recorder.ours).backend), x)
    )

    def reset():
        theirs.reset()
        for field, values in lay_out(their_layout(theirs))._overrides.items():
            getattr(model, field)[:] = values
        return theirs.physics, theirs.physics.data.qpos.copy()

    def step(moment):
        positions, paints = {}, [x for x in range(model.nmat) if "sphere" in model.mat(x).name]
        model.mat_rgba[paints, 3] = 0
        for kind, targets in enumerate(their_targets(theirs)):
            for sphere, target in enumerate(targets, np.searchsorted(task._kinds, kind)):
                positions[sphere] = theirs.physics.bind(target.geom).xpos
                model.mat_rgba[paints[sphere], 3] = not target.activated
        return recorder.step(moment, recorder.adopt(positions))[1]

    def move(position, height):
        physics.data.qpos[:], physics.data.qvel[:] = standing, 0
        physics.data.qpos[:3] = *position[:2], height
        physics.forward()

    # A low walker collects a target in the middle of the maze before it is moved to its spawn.
    maze = theirs.task.root_entity.maze
    while maze.entity_layer[maze.height // 2, maze.width // 2] != "G":
        maze.regenerate()
    maze.regenerate = lambda: None
    physics, standing = reset()
    del maze.regenerate
    assert bool(step("start").reward > 1) == (name in (RODENT, ANT))

    row, column = np.argwhere(their_layout(theirs) != maze_text.WALL)[0]
    corner = theirs.task.root_entity.grid_to_world_positions([(row - 0.5, column - 0.5)])[0]
    clearances = iter(np.linspace(0.5, 0, 100) * task.arena._cell_size)
    while not any("wall*" in x for x in oracle.touching(physics)):
        move(corner + np.array([1, -1, 0]) * next(clearances), standing[2])
    step("at_a_wall")
    for i, target in enumerate(x for x in itertools.chain(*their_targets(theirs))):
        if not target.activated:
            move(physics.bind(target.geom).xpos, standing[2] + 0.02 + (i % 2) * 0.05)
            timestep = step("at_a_target")
            assert abs(timestep.reward) > 1
            if not timestep.last():
                assert abs(step("past_a_target").reward) < 1
    assert timestep.last()

    physics, standing = reset()
    step("start")
    physics.data.qpos[2:7] = (0.1, 0, 1, 0, 0) if name != ANT else (0.76, 0, 1, 0, 0)
    physics.forward()
    assert step("fall").last() == (name != RODENT)
    return recorder.samples


# Seconds to skip, whether the target is at a hand, and the phase that dm_control then shows.
SCRIPT = [
    (0, "finger_L", 0), (0, None, 0), (0, "hand_L", 0), (0, "hand_L", 1), (0.3, None, 1),
    (0.42, "hand_R", 1), (0, None, 2), (0, None, 0),
    (0, "hand_R", 0), (0.19, "hand_R", 1), (0, None, 3), (1.1, None, 3), (0.1, None, 3),
    (0, None, 3), (0, None, 0),
    (0, "hand_L", 0), (0.85, None, 1), (0.03, "hand_L", 1), (1.3, None, 4), (0, None, 4),
    (0, None, 0),
]  # fmt: skip


def record_two_touch():
    """A second touch on time, one too soon and one too late. Our own memory is carried along."""
    recorder = Recorder(TWO_TOUCH)
    theirs = recorder.theirs
    theirs.reset()
    for _ in range(8):
        theirs.step(np.zeros(theirs.action_spec().shape))
    physics, ((target,),), state = theirs.physics, their_targets(theirs), None
    redraw = theirs.task._randomize_targets

    def draw_as_we_did(after):
        def draw(physics):
            redraw(physics)
            physics.bind(target.geom).pos = np.array(after.physics.data.mocap_pos[0])

        theirs.task._randomize_targets = draw

    for skipped, hand, phase in SCRIPT:
        position = np.array([1, 0, 0.14])
        if hand:
            position = physics.named.data.xipos[f"walker/{hand}"].copy()
        if hand == "finger_L":
            away = position - physics.named.data.xipos["walker/hand_L"]
            position += 0.026 * away / np.linalg.norm(away)
        physics.data.time += skipped
        physics.bind(target.geom).pos = position
        physics.forward()
        if hand == "finger_L":
            pair = (physics.bind(x).element_id for x in (target.geom, theirs.task._lhand_geoms[2]))
            assert mujoco.mj_geomDistance(physics.model.ptr, physics.data.ptr, *pair, 1, None) < 0
        adopted = recorder.adopt({0: position})
        if state:
            adopted = adopted.replace(
                physics=adopted.physics.replace(_memory=state.physics._memory)
            )
        moment = "touch" if hand else "new_target" if phase > 1 else "waiting"
        state, timestep = recorder.step(moment, adopted, draw_as_we_did, 0.3 * (hand != "finger_L"))
        assert timestep.observation["task_logic"] == phase, len(recorder.samples)
        colour = state.physics.named.model.mat_rgba["target/sphere_0", :3]
        np.testing.assert_array_equal(colour, (GREEN, YELLOW, SKY_BLUE)[sum(target.activated)])
    return recorder.samples


@functools.lru_cache(1)
def transitions(name):
    with jax.enable_x64():
        return Transitions(
            *stack(record_two_touch() if name == TWO_TOUCH else record_foraging(name))
        )


@pytest.mark.parametrize("name", quick_only(THEIRS, [ANT, TWO_TOUCH]))
def test_one_step_on_mujoco(name):
    _, _, expected, _, timesteps = transitions(name)
    np.testing.assert_array_less(composed.errors(timesteps, expected), 1e-9)
    assert (timesteps.discount == 1).all()


@pytest.mark.sweep
@pytest.mark.parametrize("name", THEIRS)
def test_one_step_on_mjx(name, precision):
    states, actions, expected, moments, _ = transitions(name)
    errors, timesteps = composed.check_step(name, "mjx", states, actions, expected, moments)
    np.testing.assert_array_less(np.quantile(errors, [0.5, 0.75]), (1e-3, 3e-2))
    # What is not for a touch is at most 0.25, for being near a target that was just drawn.
    np.testing.assert_allclose(timesteps.reward, expected[:, -3], atol=0.25)


def starts(name, count):
    env = mjxctrl.load(name, backend="mujoco", camera=False)
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), count))
    assert not states.status.any()
    return env.task, jax.device_get(states.physics)


def assert_alike(actual, expected):
    for own, other in zip(np.transpose(actual), np.transpose(expected), strict=True):
        assert stats.ks_2samp(*(np.round(np.float64(x), 4) for x in (own, other))).pvalue > 1e-3


@pytest.mark.sweep
@pytest.mark.parametrize("name", [HUMANOID, MIXED, RODENT, ANT])
def test_foraging_starts_as_dm_controls_does(name):
    def summary(qpos, targets, first_colour, collected):
        nearest = np.linalg.norm(targets[:, :2] - qpos[:2], axis=1).min()
        places = *targets[0], *targets[-1], *targets.std(0)
        return [
            *qpos[:3],
            *np.abs(qpos[3:7]),
            len(targets),
            nearest,
            *places,
            *first_colour,
            collected,
        ]

    theirs, expected = composed.without_cameras(load_theirs(name)), []
    for _ in range(40):
        theirs.reset()
        targets = list(itertools.chain(*their_targets(theirs)))
        positions = np.array(theirs.physics.bind([x.geom for x in targets]).xpos)
        colour, collected = targets[0]._texture.rgb2, sum(x.activated for x in targets)
        expected.append(summary(theirs.physics.data.qpos.copy(), positions, colour, collected))
    task, batch = starts(name, 256)
    actual = []
    for physics in (take(batch, i) for i in range(256)):
        is_used = np.array(task._targets.is_used(physics))
        positions = physics.data.mocap_pos[is_used]
        rgba = np.array(physics.bind(task._targets._paints).rgba)[is_used]
        collected = rgba[:, 3] == 0
        is_central = ~positions[:, :2].any(1)
        np.testing.assert_array_equal(collected, is_central & (name in (RODENT, ANT)))
        actual.append(summary(physics.data.qpos, positions, rgba[0, :3], collected.sum()))
    assert_alike(actual, expected)


@pytest.mark.sweep
def test_two_touch_starts_as_dm_controls_does():
    theirs, expected = composed.without_cameras(load_theirs(TWO_TOUCH)), []
    theirs.reset()
    physics, ((target,),) = theirs.physics, their_targets(theirs)
    for _ in range(256):
        theirs.task.initialize_episode(physics, theirs.random_state)
        expected.append([*physics.data.qpos[:3], *np.abs(physics.data.qpos[3:7])])
        expected[-1].extend(physics.bind(target.geom).pos)
    data = starts(TWO_TOUCH, 256)[1].data
    assert_alike(np.c_[data.qpos[:, :3], np.abs(data.qpos[:, 3:7]), data.mocap_pos[:, 0]], expected)


@hypothesis.settings(max_examples=15)
@hypothesis.given(st.lists(st.integers(1, 9), min_size=1, max_size=4))
def test_targets_are_shared_among_kinds_as_in_dm_control(proportions):
    kinds = len(proportions)
    task = locomotion.Forage(
        locomotion.Ant(), locomotion.RandomMaze(), rewards=[1] * kinds, colours=[GREEN] * kinds,
        proportions=proportions,
    )  # fmt: skip
    theirs = types.SimpleNamespace(
        _target_type_fractions=np.divide(proportions, sum(proportions)),
        _target_builders=[dict] * kinds,
        _shuffle_target_builders=False,
    )
    for total in range(1, 13):
        targets = tasks.ManyHeterogeneousGoalsMaze._get_targets(theirs, total, None)
        shares = np.bincount(task._kinds[task._in_use[total]], minlength=kinds)
        # Which of two kinds with equal remainders gets one more depends on NumPy's build there.
        surpluses = [shares, list(map(len, targets))] - theirs._target_type_fractions * total
        np.testing.assert_allclose(*np.sort(surpluses), atol=1e-12)
