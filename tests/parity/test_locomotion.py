"""Walkers, corridors, the target and the bowl, against dm_control's."""

import functools

import jax
import numpy as np
import pytest
from dm_control import composer
from dm_control.locomotion import arenas, tasks, walkers
from dm_control.locomotion.examples import basic_cmu_2019, basic_rodent_2020
from scipy import stats

import mjxctrl
from mjxctrl import locomotion
from mjxctrl.composer.environment import compiled_task
from tests.parity import bounds, composed, oracle
from tests.support import on_fast_backends, quick_only, stack


def their_env(task, seed):
    return composer.Environment(task, 30, seed, strip_singleton_obs_buffer_dim=True)


def their_corridor(walker, seed=0):
    arena = arenas.EmptyCorridor(corridor_width=10, corridor_length=100)
    return their_env(tasks.RunThroughCorridor(walker, arena, (0.5, 0, 0)), seed)


THEIRS = {
    "cmu_humanoid_run_walls": basic_cmu_2019.cmu_humanoid_run_walls,
    "cmu_humanoid_run_gaps": basic_cmu_2019.cmu_humanoid_run_gaps,
    "cmu_humanoid_go_to_target": basic_cmu_2019.cmu_humanoid_go_to_target,
    "rodent_escape_bowl": basic_rodent_2020.rodent_escape_bowl,
    "rodent_run_gaps": basic_rodent_2020.rodent_run_gaps,
    "ant_run_corridor": lambda seed: their_corridor(walkers.Ant(), seed),
    "ant_go_to_target": lambda seed: their_env(
        tasks.GoToTarget(walkers.Ant(), arenas.Floor()), seed
    ),
}
NAMES = [f"locomotion/{x}" for x in THEIRS]
QUICK = [
    f"locomotion/{x}" for x in ("cmu_humanoid_run_walls", "rodent_run_gaps", "ant_go_to_target")
]


def load_theirs(name, seed=0):
    return THEIRS[name.split("/")[1]](seed)


@pytest.mark.parametrize("name", NAMES)
def test_model_and_specs_equal_dm_controls(name, float64):
    theirs = load_theirs(name)
    options = {"camera": True} if name.endswith("ant_run_corridor") else {}
    ours = mjxctrl.load(name, backend="mujoco", **options)
    composed.assert_same_physics(
        compiled_task(ours).backend.mj_model, theirs.physics.model.ptr, "walker/"
    )
    composed.assert_same_specs(ours, theirs)


def stage(name, theirs, rng):
    """Puts the walker where things happen, and names the moment."""
    physics, moment = theirs.physics, "as_drawn"
    geoms, qpos = physics.named.model, physics.data.qpos
    if name.endswith("walls"):
        qpos[:2] = geoms.geom_pos["wall_1"][:2] - [rng.uniform(0.3, 1), 0]
        physics.data.qvel[0], moment = 2, "at_a_wall"
    elif name.endswith("gaps"):
        edge = geoms.geom_pos["floor_1"][0] + geoms.geom_size["floor_1"][0]
        qpos[0] = edge + rng.uniform(-0.1, 0.3) * geoms.geom_size["floor_1"][1] / 2
        moment = "at_a_gap"
    elif name.endswith("target"):
        qpos[:2], moment = geoms.site_pos["target"][:2] + rng.uniform(-1, 1, 2), "at_the_target"
    elif name.endswith("bowl"):
        qpos[:7], moment = (*rng.uniform(0.7, 1, 2), 0.3, 1, 0, 0, 0), "on_the_slope"
    if name.endswith("gaps") and rng.random() < 0.5:
        physics.data.qvel[:6], moment = rng.normal(0, 1 if "rodent" in name else 4, 6), "thrown"
    if "ant" in name and rng.random() < 0.5:
        qpos[2:7], moment = (1.2, 0, 1, 0, 0), "on_its_back"
    physics.forward()
    return moment


def sample(ours, theirs, prepare, count):
    """States in dm_control's episodes, last ones among them: actions, outcomes and moments too."""
    rng, samples = np.random.default_rng(0), []
    while len(samples) < count:
        theirs.reset()
        moment = prepare(theirs, rng)
        for step in range(24):
            physics, action = (
                theirs.physics.copy(share_model=True),
                oracle.random_action(theirs, rng),
            )
            timestep = theirs.step(action)
            if timestep.last() or step % 4 == 3:
                state, outcome = composed.adopt(ours, physics), composed.outcome(timestep)
                samples.append((state, action, outcome, "fall" if timestep.last() else moment))
            if timestep.last():
                break
    return stack(samples[:count])


@functools.lru_cache(1)
def transitions(name):
    with jax.enable_x64():
        ours = mjxctrl.load(name, backend="mujoco", camera=False)
        theirs = composed.without_cameras(load_theirs(name))
        return ours, *sample(ours, theirs, functools.partial(stage, name), 32)


@pytest.mark.parametrize("name", quick_only(NAMES, [*QUICK, "locomotion/rodent_escape_bowl"]))
def test_one_step_on_mujoco(name, float64):
    ours, states, actions, expected, moments = transitions(name)
    _, timesteps = jax.device_get(jax.jit(jax.vmap(ours.step))(states, actions))
    errors = composed.errors(timesteps, expected)
    bounds.check(name, "mujoco", errors, moments)
    assert errors.max() < 1e-6
    assert timesteps.reward.any()
    if not name.endswith("bowl"):
        assert set(timesteps.discount) == {0, 1}, "A fall is among the states."


@pytest.mark.parametrize(("name", "backend"), on_fast_backends(NAMES))
def test_one_step_on_a_fast_backend(name, backend, precision):
    errors, _ = composed.check_step(name, backend, *transitions(name)[1:])
    np.testing.assert_array_less(np.quantile(errors, [0.5, 0.75]), (1e-3, 3e-2))


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (
            functools.partial(locomotion.CMUHumanoid, 2020),
            walkers.CMUHumanoidPositionControlledV2020,
        ),
        (locomotion.RollingBall, walkers.RollingBallWithHead),
    ],
    ids=["cmu_2020", "rolling_ball"],
)
def test_the_other_walkers_in_a_corridor(own, other, float64):
    theirs = composed.without_cameras(their_corridor(other()))
    task = locomotion.RunThroughCorridor(
        own(), locomotion.EmptyCorridor(100, 10), start_position=(0.5, 0, 0)
    )
    ours = mjxctrl.Env(task, control_timestep=0.025, time_limit=30, backend="mujoco")
    expected = [theirs.reset()]
    composed.assert_same_physics(
        compiled_task(ours).backend.mj_model, theirs.physics.model.ptr, "walker/"
    )
    composed.assert_same_specs(ours, theirs)
    actions = np.random.default_rng(0).uniform(-1, 1, (8, *ours.action_spec().shape))
    expected = [composed.outcome(theirs.step(x)) for x in actions]
    _, timesteps = jax.lax.scan(ours.step, ours.reset(jax.random.key(0))[0], actions)
    assert composed.errors(jax.device_get(timesteps), expected).max() < 1e-6


def starts(name, count):
    env = mjxctrl.load(name, backend="mujoco", camera=False)
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), count))
    assert not states.status.any()
    return jax.device_get(states.physics)


def assert_alike(ours, theirs):
    assert stats.ks_2samp(np.round(ours, 4), np.round(theirs, 4)).pvalue > 1e-3


@pytest.mark.parametrize(
    "name", quick_only([x for x in NAMES if x.endswith(("walls", "gaps"))], QUICK)
)
def test_walls_and_gaps_are_distributed_as_dm_controls(name):
    def summary(pos, size):
        gaps = np.diff(pos[:, 0]) - size[:-1, 0] - size[1:, 0]
        return [len(pos), *pos[0], *size[0], *pos[-1], *size[-1], gaps.min(), *size.mean(0)]

    prefix, rng = "wall_" if name.endswith("walls") else "floor_", np.random.RandomState(0)
    physics, arena, expected = starts(name, 128), load_theirs(name).task.root_entity, []
    for _ in range(128):
        arena.regenerate(rng)
        boxes = [x for x in arena.mjcf_model.find_all("geom") if (x.name or "").startswith(prefix)]
        expected.append(summary(*np.array([(x.pos, x.size) for x in boxes]).swapaxes(0, 1)))
    slots = [x for x in composed.named(physics._backend.mj_model, "geom") if x.startswith(prefix)]
    pos, size = (
        np.array(getattr(physics.named.model, x)[slots]) for x in ("geom_pos", "geom_size")
    )
    actual = [summary(x[x[:, 2] > -1], y[x[:, 2] > -1]) for x, y in zip(pos, size, strict=True)]
    for column in zip(np.transpose(actual), np.transpose(expected), strict=True):
        assert_alike(*(np.array(x, float) for x in column))


@pytest.mark.parametrize(
    "name", quick_only([x for x in NAMES if x.endswith(("target", "bowl"))], QUICK)
)
def test_starts_are_distributed_as_dm_controls(name):
    def summary(qpos, sites, terrain):
        bumps = [terrain.mean(), terrain.std(), *terrain[[15_000, 20_200]]] if terrain.size else []
        return [*qpos[:7], *sites[0, :2], *bumps]

    theirs, expected = composed.without_cameras(load_theirs(name)), []
    for _ in range(48):
        theirs.reset()
        model = theirs.physics.model
        expected.append(summary(theirs.physics.data.qpos, model.site_pos, model.hfield_data))
    physics = starts(name, 96)
    fields = physics.data.qpos, physics.named.model.site_pos[:], physics.named.model.hfield_data[:]
    actual = [summary(*x) for x in zip(*map(np.array, fields), strict=True)]
    for column in zip(np.transpose(actual), np.transpose(expected), strict=True):
        assert_alike(*(np.array(x, float) for x in column))
