"""The same scenes in dm_control's Composer and in ours."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from dm_control import composer
from dm_control import mjcf as pymjcf
from dm_control.composer.observation import obs_buffer, observable

import mjxctrl
from mjxctrl.composer.environment import before_first
from mjxctrl.variations import Sequence
from tests.composer.scenes import CART, FLOOR, KEY, Show, entity

HOOKS = ("initialize", "before_step", "before_substep", "after_substep", "after_step")
STEPS = 9


class TheirShow(composer.NullTask):
    def __init__(self, root, substeps):
        super().__init__(root)
        self.control_timestep = substeps * self.physics_timestep


def their_entity(xml, kind=composer.ModelWrapperEntity):
    return kind(pymjcf.from_xml_string(xml))


def grow(make):
    """Attached out of tree order, so that depth first differs from the order of the calls."""
    root, a, b, a1, a2, b1 = parts = [make(CART if i else FLOOR) for i in range(6)]
    for parent, child in [(root, a), (root, b), (b, b1), (a, a1), (a, a2)]:
        parent.attach(child)
    return parts


def test_hooks_are_called_in_the_same_order_and_at_the_same_times():
    parts = grow(their_entity)
    task, expected = TheirShow(parts[0], 3), []
    for (who, part), (what, hook) in itertools.product(enumerate([task, *parts]), enumerate(HOOKS)):

        def log(physics, *_, entry=(who, what)):
            expected.append((*entry, physics.data.time))

        setattr(part, hook.replace("initialize", "initialize_episode"), log)
    theirs = composer.Environment(task)
    theirs.reset()
    for _ in range(2):
        theirs.step(np.zeros(5))

    parts = grow(entity)
    task = Show(parts[0])
    for (who, part), (what, hook) in itertools.product(enumerate([task, *parts]), enumerate(HOOKS)):

        def log(physics, key, entry=(who, what)):
            if entry == (0, 0):
                physics = task.remember(physics, log=jnp.zeros((len(expected), 3)), calls=0)
            calls, line = task.recall(physics, "calls"), jnp.array([*entry, physics.data.time])
            lines = task.recall(physics, "log").at[calls].set(line)
            return task.remember(physics, log=lines, calls=calls + 1)

        setattr(part, hook, log)
    env = mjxctrl.Env(task, control_timestep=0.03, backend="mujoco")
    state, _ = mjxctrl.rollout(env, KEY, steps=2)
    assert task.recall(state.physics, "calls") == len(expected) == 7 * 17
    np.testing.assert_allclose(task.recall(state.physics, "log"), expected, atol=1e-7)


def random_settings(rng):
    def fixed_or_varying(low, high):
        return int(rng.integers(low, high)) if rng.random() < 0.7 else rng.integers(low, high, 7)

    return {
        "update_interval": fixed_or_varying(1, rng.choice([2, 4, 13])),
        "delay": fixed_or_varying(0, rng.choice([1, 5, 20])),
        "buffer_size": int(rng.integers(1, rng.choice([2, 4, 9]))),
        "aggregator": rng.choice([None, None, "min", "max", "mean", "median", "sum"]),
    }


class Drawn(int):
    """A delay or an interval that varies."""


@pytest.fixture
def delays_drawn_once(monkeypatch):
    """dm_control plans ahead, and draws a delay again if its sample would not have been seen."""
    prune = obs_buffer.Buffer.drop_unobserved_upcoming_items

    def prune_fixed(buffer, schedule, period):
        if not isinstance(schedule[0][1], Drawn):
            prune(buffer, schedule, period)

    monkeypatch.setattr(obs_buffer.Buffer, "drop_unobserved_upcoming_items", prune_fixed)


def their_observations(settings, substeps, padding, actions):
    cart, schedules = their_entity(CART), []

    def scheduled(value):
        if not isinstance(value, np.ndarray):
            return value
        schedules.append(schedule := {"values": value, "next": itertools.cycle(value)})
        return lambda: Drawn(next(schedule["next"]))

    def rewind(*_):
        for schedule in schedules:
            schedule["next"] = itertools.cycle(schedule["values"])

    for i, own in enumerate(settings):
        sample = observable.Generic(
            lambda physics: np.array([physics.data.time + 1, physics.data.qpos[0]]),
            corruptor=lambda x, random_state: 2 * x,
            **{name: scheduled(value) for name, value in own.items()},
        )
        cart.observables.add_observable(f"seen_{i}", sample)
    arena = their_entity(FLOOR)
    arena.attach(cart)
    task = TheirShow(arena, substeps)
    task.initialize_episode = rewind
    kinds = composer.ObservationPadding
    env = composer.Environment(
        task,
        time_limit=(STEPS - 3.5) * task.control_timestep,
        delayed_observation_padding=kinds.ZERO if padding == "zero" else kinds.INITIAL_VALUE,
    )
    return [env.reset().observation, *(env.step(action).observation for action in actions)]


@pytest.mark.usefixtures("delays_drawn_once")
@pytest.mark.parametrize(
    ("seed", "count", "backend"),
    [(0, 12, "mujoco"), (1, 12, "mujoco"), (2, 4, "mjx")]
    + [(seed, 1, "mujoco") for seed in range(3, 8)]  # Alone, one lets substeps be taken at once.
    + [
        pytest.param(seed, 1 + seed % 3, "mujoco", marks=pytest.mark.sweep) for seed in range(8, 99)
    ],
)
def test_observation_sequences_are_the_same_across_a_restart(seed, count, backend):
    rng = np.random.default_rng(seed)
    substeps, padding = int(rng.choice([1, 4, 6, 7, 12])), ["zero", "initial"][seed % 2]
    settings, actions = [random_settings(rng) for _ in range(count)], rng.uniform(-1, 1, (STEPS, 1))
    expected = their_observations(settings, substeps, padding, actions)

    arena, cart = entity(FLOOR), entity(CART)
    arena.attach(cart)
    for i, own in enumerate(settings):
        cart.observables[f"seen_{i}"] = mjxctrl.Observable(
            lambda physics: jnp.array([physics.data.time + 1, physics.data.qpos[0]]),
            corruptor=lambda key, x: 2 * x,
            padding=padding,
            **{k: Sequence(x.tolist()) if isinstance(x, np.ndarray) else x for k, x in own.items()},
        )
    period = 0.01 * substeps
    env = mjxctrl.Env(
        Show(arena), control_timestep=period, time_limit=(STEPS - 3) * period, backend=backend
    )
    episode = jax.jit(lambda state, actions: jax.lax.scan(env.step, state, actions))
    _, timesteps = episode(before_first(env, KEY)[0], np.vstack([[0], actions]))
    assert timesteps.first().sum() == 2
    assert list(timesteps.observation) == list(expected[0])
    for (name, ours), own in zip(timesteps.observation.items(), settings, strict=True):
        theirs = np.array([x[name] for x in expected])
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, err_msg=str(own))


@pytest.mark.parametrize("free", [True, False])
def test_poses_and_velocities_are_the_same(free):
    position, quaternion, turn = np.array([1, 2, 3.0]), np.array([1, 2, 3, 4.0]), np.full(4, 0.5)
    xml = '<mujoco><worldbody><geom size="0.1"/></worldbody></mujoco>'
    arena, theirs = their_entity(FLOOR), their_entity(xml)
    frame = arena.attach(theirs)
    frame.add("freejoint" if free else "joint")
    reference = pymjcf.Physics.from_mjcf_model(arena.mjcf_model)
    theirs.set_pose(reference, position, quaternion)
    theirs.shift_pose(reference, position, turn)

    arena, ours = entity(FLOOR), entity(xml)
    body = arena.attach(ours, freejoint=free)
    if not free:
        body.add_joint()
    state, _ = mjxctrl.Env(Show(arena), backend="mujoco").reset(KEY)
    physics = ours.shift_pose(ours.set_pose(state.physics, position, quaternion), position, turn)
    physics = physics.forward()
    np.testing.assert_allclose(
        np.hstack([*ours.get_pose(physics), ours.to_local(physics, position)]),
        np.hstack(
            [*theirs.get_pose(reference), theirs.global_vector_to_local_frame(reference, position)]
        ),
        atol=1e-6,
    )
    if free:
        theirs.set_velocity(reference, position, -position)
        physics = ours.set_velocity(ours.set_velocity(physics, position), angular=-position)
        np.testing.assert_array_equal(physics.data.qvel, reference.data.qvel)
        np.testing.assert_array_equal(ours.get_velocity(physics), theirs.get_velocity(reference))
