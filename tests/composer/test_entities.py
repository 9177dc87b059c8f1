import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from dm_env import specs

import mjxctrl
from mjxctrl import Observable
from mjxctrl.variations import Additive, Normal, UniformInteger
from tests.agents import tiny
from tests.composer.scenes import CART, FLOOR, KEY, Show, at_rest, entity, prop
from tests.support import stack

PUSH = np.ones(1, np.float32)


class Odometer(mjxctrl.Entity):
    """Counts its substeps, and turns red."""

    def __init__(self, model):
        super().__init__(model)
        self.observables["substeps"] = Observable(lambda physics: self.recall(physics, "substeps"))

    def initialize(self, physics, key):
        return self.remember(physics, substeps=0)

    def after_substep(self, physics, key):
        physics = physics.bind(self.geoms).set(rgba=(1, 0, 0, 1))
        return self.remember(physics, substeps=self.recall(physics, "substeps") + 1)


def odometer(backend="mujoco", **options):
    arena = entity(FLOOR)
    arena.attach(entity(CART, Odometer), name='a "cart" <1>')
    return mjxctrl.Env(Show(arena), control_timestep=0.03, backend=backend, **options)


@pytest.mark.parametrize("backend", ["mujoco", "mjx"])
def test_memory_and_written_fields_last_an_episode_and_survive_a_failed_step(backend):
    env, name = odometer(backend, time_limit=0.09), 'a "cart" <1>/substeps'
    actions = jnp.array([1, 1, 1, 1, 1, np.nan, 1.0])[:, None]

    def step(state, action):
        state, timestep = env.step(state, action)
        return state, (timestep.observation[name], state.physics.model.geom_rgba[1, 0])

    counts, reds = jax.lax.scan(step, env.reset(KEY)[0], actions)[1]
    assert counts.tolist() == [3, 6, 9, 0, 3, 3, 0]
    assert reds.tolist() == [1, 1, 1, 0.5, 1, 1, 0.5]
    assert env.observation_spec() == {name: specs.Array((), np.int32)}


def test_hooks_run_through_the_stateful_adapter_and_from_mujoco():
    env = odometer()
    one = mjxctrl.adapters.to_dm_env(env)
    one.reset()
    one.physics.bind(env.task.root.geoms[1]).pos = (0, 0, 1)
    assert [list(one.step(PUSH).observation.values()) for _ in range(2)] == [[3], [6]]
    assert one.physics.bind(env.task.root.geoms[1]).xpos[2] == 2
    state, _ = env.from_mujoco(one.physics.model, one.physics.data)
    assert list(env.step(state, PUSH)[1].observation.values()) == [3]


@pytest.mark.sweep
def test_a_run_stores_what_entities_remember_whatever_their_names(tmp_path):
    env = odometer(time_limit=0.09, vary={"body_mass": Additive(UniformInteger(0, 3))})
    tiny.train(tmp_path / "whole", env=env)
    tiny.train(tmp_path / "halves", env=env, steps=20)
    tiny.train(tmp_path / "halves", env=env, resume=True)
    chex.assert_trees_all_equal(tiny.saved(tmp_path / "whole"), tiny.saved(tmp_path / "halves"))


def test_a_task_may_have_actions_of_its_own():
    cart = entity(CART)
    task = Show(
        cart,
        action_spec=lambda actuators: actuators.replace(shape=(2,), minimum=0, maximum=1),
        act=lambda physics, action: physics.bind(cart.joints).set(qfrc_applied=action.prod()),
    )
    env = mjxctrl.Env(task, backend="mujoco")
    assert env.step(env.reset(KEY)[0], [2, 3])[0].physics.data.qacc == pytest.approx(6)


def seeing(substeps=4, **observables):
    task = Show(entity(CART), observables=observables)
    return mjxctrl.Env(task, control_timestep=0.01 * substeps, backend="mujoco")


def clock(physics):
    return jnp.round(physics.data.time * 100)


def test_a_plain_observable_has_no_buffer_and_a_disabled_one_is_never_called():
    env = seeing(
        plain=Observable(clock, update_interval=2, corruptor=Additive(Normal())),
        off=Observable(lambda physics: 1 / 0, enabled=False, delay=3),
    )
    state, timestep = jax.eval_shape(env.reset, KEY)
    assert {name: x.shape for name, x in timestep.observation.items()} == {"plain": ()}
    assert not jax.tree.leaves(state.physics._memory)


def test_a_sample_that_cannot_reach_the_agent_is_not_taken_even_in_a_batch():
    taken = set()

    def spy(physics):
        jax.debug.callback(lambda tick: taken.add(int(tick)), clock(physics))
        return clock(physics)

    env = seeing(substeps=10, spy=Observable(spy, delay=3, buffer_size=2))
    run = jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=2)[1].observation["spy"])
    assert run(jax.random.split(KEY, 2))[0].tolist() == [[0, 0], [6, 7], [16, 17]]
    jax.effects_barrier()
    assert taken == {6, 7, 16, 17}


def test_noise_and_delays_are_drawn_for_each_sample_environment_and_observable():
    noisy = Observable(lambda physics: 0.0, corruptor=Additive(Normal()), buffer_size=4)
    env = seeing(a=noisy, b=noisy, late=Observable(clock, delay=UniformInteger(1, 4)))
    run = jax.jit(jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=20)[1].observation))
    seen = {name: x[:, 1:] for name, x in run(jax.random.split(KEY, 8)).items()}
    assert len(np.unique([seen["a"], seen["b"]])) == 2 * 8 * 20 * 4
    # A sample can be overtaken, and is then the last to arrive.
    assert np.unique(4 * np.arange(1, 21) - seen["late"]).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"update_interval": 0}, "update_interval of 'x'"),
        ({"buffer_size": 10**9}, "buffer_size of 'x'"),
        ({"delay": 0.1}, "delay of 'x' must be a whole number"),
        ({"delay": Normal()}, "max_delay"),
        ({"aggregator": "meen"}, "Did you mean 'mean'"),
        ({"padding": "first"}, "padding of 'x'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        seeing(x=Observable(clock, **settings))


def test_misuse_is_explained():
    def run(**methods):
        task = Show(entity(CART))
        vars(task).update({name: make(task) for name, make in methods.items()})
        jax.eval_shape(lambda: mjxctrl.rollout(mjxctrl.Env(task, backend="mujoco"), KEY, steps=1))

    def remembers(value):
        return lambda task: lambda physics, key: task.remember(physics, count=value)

    arena, ball = entity(FLOOR), prop()
    arena.attach(ball)
    for misuse, message in [
        (lambda: run(after_step=lambda _: lambda *_: None), r"after_step\(\) returned NoneType"),
        (lambda: run(after_step=remembers(1)), "'count', which is new"),
        (
            lambda: run(initialize=remembers(0), after_step=remembers(0.5)),
            "first remembered as int",
        ),
        (lambda: run(reward=lambda task: lambda x: task.recall(x, "count")), "remember it in init"),
        (lambda: run(build=lambda _: lambda: CART), "must return a mujoco.MjSpec"),
        (lambda: seeing(x=clock), "must be wrapped"),
        (lambda: arena.attach(ball), "already attached"),
        (lambda: ball.get_velocity(at_rest(arena)), "freejoint=True"),
        (lambda: ball.set_pose(at_rest(arena), (1, 2)), "3 numbers"),
        (lambda: arena.get_pose(at_rest(arena)), "until it is attached"),
    ]:
        with pytest.raises(ValueError, match=message):
            misuse()


def test_a_robot_with_its_own_free_joint_and_a_mocap_body_take_poses():
    arena, marker = entity(FLOOR), prop()
    robot = entity(CART.replace('type="slide" axis="1 0 0"', 'type="free"'))
    arena.attach(robot)
    arena.attach(marker).mocap = True
    physics = marker.set_pose(robot.set_pose(at_rest(arena), (1, 2, 3)), (4, 5, 6)).kinematics()
    assert physics.bind(robot.geoms + marker.geoms).xpos.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "mujoco"},
        {"backend": "mjx"},
        {"backend": "mjx", "tuned": False},
        pytest.param({"backend": "warp"}, marks=pytest.mark.sweep),
    ],
    ids=str,
)
def test_contacts_between_groups(options):
    arena, a, b = entity(FLOOR), prop("a"), prop("b")
    for ball in (a, b):
        arena.attach(ball, freejoint=True)
    rest = at_rest(arena, **options)
    heights = [(1, 2), (0.05, 2), (1, 1.15), (0.05, 0.2), (0.2, 0.05)]
    batch = stack([b.set_pose(a.set_pose(rest, (0, 0, x)), (0, 0, y)) for x, y in heights])

    @jax.jit
    def ask(physics):
        on_floor = physics.count_contacts(between=("floor", a.geoms + b.geoms))
        return physics.touching(b.geoms, a.geoms), physics.touching(b.geoms[0]), on_floor

    assert np.array(ask(batch), int).tolist() == [[0, 0, 1, 1, 1], [0, 0, 1, 1, 1], [0, 1, 0, 1, 1]]
    assert not jax.jit(lambda x: x.touching(a.geoms, []))(batch).any()
