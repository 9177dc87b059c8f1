"""Motion capture tracking against dm_control's, on real clips."""

import functools
import shutil
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest
from dm_control.locomotion import mocap, walkers
from dm_control.locomotion.tasks.reference_pose import cmu_subsets
from scipy import stats

import mjxctrl
from mjxctrl import locomotion
from mjxctrl.composer.environment import compiled_task
from mjxctrl.entities.mocap import downloads
from tests import clips
from tests.parity import composed, their_tracking
from tests.support import on_fast_backends, stack

NAME = "locomotion/cmu_humanoid_tracking"
WITH_A_PROP = Path(mocap.__file__).with_name("test_trajectories.h5")
WALKERS = {
    2019: walkers.CMUHumanoidPositionControlled,
    2020: walkers.CMUHumanoidPositionControlledV2020,
}


def load_both(path, version, **options):
    ours = mjxctrl.load(NAME, backend="mujoco", clips=path, walker_version=str(version), **options)
    return ours, their_tracking.load(path, WALKERS[version], **options)


def place_of(theirs):
    return theirs.task._current_clip_index, theirs.task._time_step


@functools.partial(jax.jit, static_argnums=0)
def started_at(ours, clip, frame):
    state, _ = ours.reset(jax.random.key(0))
    return ours._begin(ours.task.start_at(state.physics, clip, frame), state._seed)


def assert_same_episodes(ours, theirs, episodes, noise=0.3):
    """Gives the discount with which each ended."""
    rng, endings = np.random.default_rng(0), []
    for _ in range(episodes):
        expected = theirs.reset()._replace(reward=0, discount=1)
        state, timestep = started_at(ours, *place_of(theirs))
        assert list(timestep.observation) == list(expected.observation)
        while True:
            actual = composed.outcome(jax.device_get(timestep))
            np.testing.assert_allclose(actual, composed.outcome(expected), 1e-6, 1e-6)
            if expected.last():
                break
            action = np.clip(rng.normal(0, noise, ours.action_spec().shape), -1, 1)
            (state, timestep), expected = ours.step(state, action), theirs.step(action)
            for name, term in theirs.task.last_reward_channels.items():
                np.testing.assert_allclose(state.metrics[f"reward_{name}"], term, 1e-6, 1e-9)
        endings.append(expected.discount)
    return endings


def test_the_example_has_dm_controls_clips_model_and_specs(float64):
    assert cmu_subsets.WALK_TINY.ids == downloads.WALK_TINY
    ours = mjxctrl.load(NAME, backend="mujoco")
    theirs = their_tracking.load(
        clips.downloaded(2020), WALKERS[2020], clip_ids=downloads.WALK_TINY[:1]
    )
    assert ours.task.clip_names == downloads.WALK_TINY
    composed.assert_same_physics(
        compiled_task(ours).backend.mj_model, theirs.physics.model.ptr, "walker/"
    )
    composed.assert_same_specs(ours, theirs)


@pytest.mark.parametrize(
    ("options", "endings"),
    [
        ({"min_steps": 1, "end_steps": (20, 24), "start_steps": (3, 12)}, {0, 1}),
        ({"reward_type": "termination_reward", "body_error_multiplier": 3.0}, {0}),
        (
            {
                "reward_type": "multi_term_pose_reward", "ref_steps": (7, 0, 2),
                "always_init_at_clip_start": True, "start_steps": (60, 60),
                "termination_error_threshold": np.inf,
            },
            {1},
        ),
    ],
    ids=["comic", "termination", "pose"],
)  # fmt: skip
def test_whole_episodes_on_mujoco(options, endings, float64):
    ids = downloads.WALK_TINY[:2]
    ours, theirs = load_both(clips.downloaded(2020), 2020, clip_ids=ids, **options)
    assert set(assert_same_episodes(ours, theirs, 3 * len(endings))) == endings


@pytest.mark.parametrize("is_resized", [False, True])
def test_the_walker_of_2019_with_a_prop(is_resized, tmp_path, float64):
    path = shutil.copy(WITH_A_PROP, tmp_path)
    with h5py.File(path, "r+") as file:
        ids, (first, second) = list(file), (x["props/prop_0"].attrs for x in file.values())
        second.update(first)
        if is_resized:
            second.update(mass=7.0, size=(0.1, 0.2, 0.19))
    options = {"min_steps": 1, "ref_steps": (1, 2), "prop_termination_error_threshold": 0.03}
    ours, theirs = load_both(path, 2019, clip_ids=ids, props=True, **options)
    assert 0 in assert_same_episodes(ours, theirs, 4)


def test_the_real_clip_of_2019_whose_face_our_walker_lacks(tmp_path, float64):
    ((name, (timestep, features)),) = clips.read(2019).items()
    faceless = features | {
        x: np.delete(features[x].reshape(-1, 31, width), 16, 1).reshape(-1, 30 * width)
        for x, width in (("body_positions", 3), ("body_quaternions", 4))
    }
    path = clips.write(tmp_path / "faceless.h5", {name: (timestep, faceless)})
    ours = mjxctrl.load(NAME, backend="mujoco", clips=clips.downloaded(2019), walker_version=2019)
    assert_same_episodes(ours, their_tracking.load(path, WALKERS[2019], clip_ids=[name]), 2)


def test_another_walker_with_a_motion_of_its_own(tmp_path, float64):
    time = 0.02 * np.arange(24)
    qpos = np.tile([0, 0, 0.6, 1, 0, 0, 0, *[0.2, 0.9] * 4], (len(time), 1))
    qpos[:, [0, 7]] += time[:, None]
    motion = mjxctrl.mocap.Motion(qpos, np.diff(np.delete(qpos, 3, 1), axis=0) / 0.02, time)
    task = locomotion.Tracking(locomotion.Ant(), locomotion.Floor(), clips={"slide": motion})
    path = clips.write(tmp_path / "ant.h5", {"slide": (0.02, task._clips[0].features)})
    ours = mjxctrl.Env(task, backend="mujoco")
    assert_same_episodes(ours, their_tracking.load(path, walkers.Ant, clip_ids=["slide"]), 2)


def test_starts_are_distributed_as_dm_controls():
    dataset = {
        "clip_ids": downloads.WALK_TINY[:3], "weights": (1, 0, 3), "start_steps": (50, 0, 10),
        "end_steps": (83, 80, 40),
    }  # fmt: skip
    ours, theirs = load_both(clips.downloaded(2020), 2020, **dataset)
    starts = [(x, y - dataset["start_steps"][x]) for x, y in theirs.task._possible_starts]
    chances = {x: y for x, y in zip(starts, theirs.task._start_probabilities, strict=True) if y}
    keys = jax.random.split(jax.random.key(0), 4000)
    drawn = list(zip(*np.array(jax.vmap(ours.task._reference.draw)(keys)).tolist(), strict=True))
    assert set(drawn) == set(chances)
    expected = len(keys) * np.array(list(chances.values()))
    assert stats.chisquare([drawn.count(x) for x in chances], expected).pvalue > 1e-3


@functools.cache
def transitions():
    """States in the episodes of both, with dm_control's next step from each."""
    rng, samples = np.random.default_rng(0), []
    with jax.enable_x64():
        ours = mjxctrl.load(NAME, backend="mujoco")
        theirs = their_tracking.load(
            clips.downloaded(2020), WALKERS[2020], clip_ids=downloads.WALK_TINY
        )
        while len(samples) < 32:
            timestep, (state, _) = theirs.reset(), started_at(ours, *place_of(theirs))
            while not timestep.last():
                action = np.clip(rng.normal(0, 0.3, 56), -1, 1)
                before, timestep = jax.device_get(state), theirs.step(action)
                state, moment = ours.step(state, action)[0], "on_the_clip"
                if timestep.last() or state.steps % 2:
                    moment = "ending" if timestep.last() else moment
                    samples.append((before, action, composed.outcome(timestep), moment))
    return stack(samples[:32])


@pytest.mark.parametrize(("name", "backend"), on_fast_backends([NAME]))
def test_one_step_on_a_fast_backend(name, backend, precision):
    errors, _ = composed.check_step(name, backend, *transitions())
    np.testing.assert_array_less(np.quantile(errors, [0.5, 0.75]), (1e-3, 3e-2))
