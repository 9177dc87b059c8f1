"""A copy goes on exactly as the original would, later episodes included."""

import copy
import functools
import pickle

import cloudpickle
import gymnasium
import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl import adapters, mjcf, suite, variations
from mjxctrl.composer import pickling
from mjxctrl.suite.wrappers import action_noise
from tests.agents.samples import Cart, Hover, with_every_part
from tests.slider import KEY, SLIDER, Slide, slider
from tests.test_package import python


def through(module):
    def transfer(value):
        stored = module.dumps(value)
        pickling._alive.clear()  # As in another process.
        return pickle.loads(stored)

    return transfer


WAYS = {"deepcopy": copy.deepcopy, "pickle": through(pickle), "cloudpickle": through(cloudpickle)}


def future(subject, steps=8):
    """All that it gives under a fixed action, in NumPy."""
    if isinstance(subject, tuple):
        env, state = subject
        action = np.full(env.action_spec().shape, 0.3, np.float32)
        return jax.device_get(
            [(state := env.step(state, action)[0]).physics.data for _ in range(steps)]
        )
    if hasattr(subject, "agents"):
        actions = {x: subject.action_space(x).high for x in subject.possible_agents}
        return [subject.step(actions) if subject.agents else subject.reset() for _ in range(steps)]
    if hasattr(subject, "action_spec"):
        return [subject.step(0.3 * subject.action_spec().maximum) for _ in range(steps)]
    results = []
    for _ in range(steps):
        results.append(outcome := subject.step(0.3 * subject.action_space.high))
        if isinstance(subject, gymnasium.Env) and any(outcome[2:4]):
            results.append(subject.reset())
    return results


def assert_same(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


def pure(env):
    return env, env.reset(KEY)[0]


def started(env):
    env.reset()
    return env


def edited_reacher():
    env = suite.load("reacher", "easy", {"time_limit": 0.06, "random": 0}, visualize_reward=True)
    env.physics.named.model.dof_damping["wrist"] = 0.1
    env.physics.render(8, 8)
    return started(action_noise.Wrapper(env, 0.2))


def off_centre():
    vary = {("body_ipos", "cart"): variations.Uniform(0, 0.1)}
    free = SLIDER.replace(
        "</worldbody>", '<body><freejoint/><geom size=".1" pos="5 0 0"/></body></worldbody>'
    )
    return pure(
        slider(task=Slide(free), vary={"body_ipos": vary["body_ipos", "cart"]}, time_limit=0.3)
    )


def soccer():
    return mjxctrl.load("soccer/ant", backend="mujoco", team_size=1, time_limit=0.075)


SUBJECTS = {
    "suite": edited_reacher,
    "dm_env of wrappers": lambda: started(adapters.to_dm_env(with_every_part())),
    "gymnasium": lambda: started(gymnasium.make("mjxctrl/pendulum-swingup-v0", time_limit=0.06)),
    "vector": lambda: started(adapters.to_gymnasium_vector(slider(time_limit=0.3), 3)),
    "pure": lambda: pure(with_every_part()),
    "off centre": off_centre,
    "mjx": lambda: pure(slider("mjx", time_limit=0.3)),
    "kernel": lambda: pure(slider("kernel", time_limit=0.3)),
    "pettingzoo": lambda: started(adapters.to_pettingzoo(soccer())),
    "manipulation": lambda: started(mjxctrl.manipulation.load("lift_brick_features")),
}
SLOW = ("kernel", "pettingzoo", "manipulation")
CASES = [
    pytest.param(x, way, marks=pytest.mark.sweep if x in SLOW or way == "cloudpickle" else ())
    for x in SUBJECTS
    for way in WAYS
]


@functools.lru_cache(1)
def subject_of(kind):
    return SUBJECTS[kind]()


@pytest.mark.parametrize(("kind", "way"), CASES)
def test_a_copy_goes_on_alike_and_apart(kind, way):
    original = subject_of(kind)
    future(original, 1)
    twin = WAYS[way](original)
    assert_same(future(twin), future(original))


def test_in_another_process(tmp_path):
    subjects = [subject_of("suite"), subject_of("dm_env of wrappers")]
    (tmp_path / "sent").write_bytes(pickle.dumps(subjects))
    script = """
import pathlib, pickle, sys
from tests.adapters.test_copies import future
sent = pathlib.Path(sys.argv[1])
sent.write_bytes(pickle.dumps([future(x) for x in pickle.loads(sent.read_bytes())]))
"""
    python("-c", script, tmp_path / "sent")
    assert_same(pickle.loads((tmp_path / "sent").read_bytes()), [future(x) for x in subjects])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_in_this_process_compiles_nothing_and_keeps_the_helpers(duplicate, monkeypatch):
    env = subject_of("suite")
    future(duplicate(env))  # The same episodes, since a reward's colours can call for a program.
    monkeypatch.setattr(suite.reacher.Reach, "observe", None)
    twin = duplicate(env)
    future(twin)
    assert (twin.task.visualize_reward, twin.task.random is env.task.random) == (True, False)
    assert twin.physics.finger_to_target_dist() != env.physics.finger_to_target_dist()
    assert twin.physics.render(8, 8).shape == (8, 8, 3)


@pytest.mark.parametrize("way", WAYS)
def test_a_physics_alone(way):
    physics = suite.Physics.from_xml_string(SLIDER)
    physics.data.qvel, physics.notes = 1, []
    _, state = subject_of("off centre")
    twin, pure_twin = WAYS[way]((physics, state.physics))
    twin.step(10)
    assert (twin.named.data.xpos["cart", "z"], physics.time()) == (pytest.approx(0.1), 0)
    assert (twin.model.name2id("rail", "joint"), twin.notes, twin.notes is physics.notes) == (
        0,
        [],
        False,
    )
    spun = [x.named.data.qvel.at[:].set(1).step(5).data for x in (pure_twin, state.physics)]
    assert_same(*spun)


class Tow(mjxctrl.Task):
    """It holds an entity, and so cannot be pickled as it is."""

    def __init__(self, cart):
        self.root, self.weight = mjxctrl.Entity(mjcf.Model("root")), 1.0
        self.root.attach(cart)

    def build(self):
        return self.root

    def reward(self, physics):
        return self.weight * physics.data.qpos[0]


def heavier():
    task = Tow(Cart(delay=1))
    task.weight = 2.0
    return task


def test_a_task_with_entities_is_made_anew_from_its_arguments():
    env = mjxctrl.Env(Tow(Cart(delay=2)), backend="mujoco")
    twin = through(pickle)(env)
    assert twin.task is not env.task
    assert_same(future(pure(twin), 2), future(pure(env), 2))


def test_a_task_that_was_changed_after_it_was_made_is_refused_with_a_fix_that_works():
    with pytest.raises(ValueError, match=r"changed after it was made.*mjxctrl\.register"):
        pickle.dumps(mjxctrl.Env(heavier(), backend="mujoco"))
    mjxctrl.register("mine/heavier", heavier)
    assert through(pickle)(mjxctrl.load("mine/heavier", backend="mujoco")).task.weight == 2


def test_another_model_on_arrival_is_refused(monkeypatch):
    stored = pickle.dumps(mjxctrl.Env(Hover(), backend="mujoco"))
    pickling._alive.clear()
    monkeypatch.setattr(Hover, "build", lambda self: mujoco.MjSpec.from_string(SLIDER))
    with pytest.raises(ValueError, match="builds another model here"):
        pickle.loads(stored)


ASYNC = """
import faulthandler, functools, gymnasium, mjxctrl, pytest
faulthandler.dump_traceback_later(120, exit=True)

def run(context):
    make = functools.partial(gymnasium.make, "mjxctrl:mjxctrl/pendulum-swingup-v0")
    envs = gymnasium.vector.AsyncVectorEnv([make], context=context)
    try:
        return envs.reset(seed=0)[0][0].tolist()
    finally:
        envs.close(terminate=True)

if __name__ == "__main__":
    forked = run("fork")
    assert gymnasium.make("mjxctrl/pendulum-swingup-v0").reset(seed=0)[0].tolist() == forked
    with pytest.raises(ValueError, match="spawn"):
        run("fork")
    assert run("spawn") == forked
"""


def test_a_fork_works_until_jax_has_started_and_then_names_spawn(tmp_path):
    (tmp_path / "main.py").write_text(ASYNC)
    python(tmp_path / "main.py")
