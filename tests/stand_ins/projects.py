"""Uses mjxctrl as four public projects use dm_control, in a process that cannot import that.

Each function makes the same calls into the library as the project's loader does.
"""

import sys

import dm_env
import numpy as np


class Blocker:
    """The data files may still be looked up."""

    def find_spec(self, name, path=None, target=None):
        assert not name.startswith("dm_control."), f"{name} was imported"


sys.meta_path.insert(0, Blocker())


class Float32Repeat(dm_env.Environment):
    """A project's own wrapper, which lies beneath ours and forwards the rest."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def action_spec(self):
        return self.inner.action_spec().replace(dtype=np.float32, name="action")

    def observation_spec(self):
        return self.inner.observation_spec()

    def reset(self):
        return self.inner.reset()

    def step(self, action):
        steps = [self.inner.step(action.astype(self.inner.action_spec().dtype)) for _ in "ab"]
        return steps[1]._replace(reward=sum(x.reward * x.discount for x in steps))


def drq_v2(domain, task):
    from mjxctrl import manipulation, suite
    from mjxctrl.suite.wrappers import action_scale, pixels

    if in_suite := (domain, task) in suite.ALL_TASKS:
        env = suite.load(domain, task, task_kwargs={"random": 1}, visualize_reward=False)
    else:
        env = manipulation.load(f"{domain}_{task}_vision", seed=1)
    env, key = action_scale.Wrapper(Float32Repeat(env), minimum=-1.0, maximum=+1.0), "front_close"
    if in_suite:
        picture = {"height": 84, "width": 84, "camera_id": 2 if domain == "quadruped" else 0}
        env, key = pixels.Wrapper(env, pixels_only=True, render_kwargs=picture), "pixels"
    spec, first = env.action_spec(), env.reset()
    assert (np.max(spec.minimum), np.min(spec.maximum), first.reward) == (-1, 1, None)
    later = env.step(np.ones(spec.shape, np.float32))
    before, after = (env.observation_spec()[key].validate(x[3][key]) for x in (first, later))
    assert (before.shape[-3:], before.dtype) == ((84, 84, 3), np.uint8)
    assert (before != after).any()
    assert 0 <= later.reward <= 2


def dreamer_v3(domain, task):
    from mjxctrl import manipulation, suite
    from mjxctrl.locomotion.examples import basic_rodent_2020

    if domain == "manip":
        env = manipulation.load(f"{task}_vision")
    else:
        env = getattr(basic_rodent_2020, task)() if domain == "locom" else suite.load(domain, task)
    spec, camera = env.action_spec(), {"quadruped": 2, "locom": 4}.get(domain, 0)
    for timestep in (env.reset(), env.step(np.zeros(spec.shape, np.float32))):
        assert timestep.discount in (None, 1)
        for key, own in env.observation_spec().items():
            assert np.isfinite(own.validate(timestep.observation[key])).all()
        assert env.physics.render(*(64, 64), camera_id=camera).std() > 5


def td_mpc2(domain, task):
    from mjxctrl import suite
    from mjxctrl.suite.wrappers import action_scale

    assert (domain, task) in suite.ALL_TASKS
    env = suite.load(domain, task, task_kwargs={"random": 1}, visualize_reward=False)
    env = action_scale.Wrapper(env, minimum=-1.0, maximum=1.0)
    spec, size = env.action_spec(), sum(np.prod(x.shape) for x in env.observation_spec().values())
    env.reset()
    steps = [env.step(np.full(spec.shape, spec.maximum).astype(spec.dtype)) for _ in range(1000)]
    assert [x.last() for x in steps] == [False] * 999 + [True]
    parts = [x.flatten() for x in steps[-1].observation.values()]
    assert np.concatenate(parts, dtype=np.float32).shape == (size,)
    assert env.physics.render(384, 384, 0).shape == (384, 384, 3)


def dmc2gym(domain, task):
    from mjxctrl import suite

    options = {"task_kwargs": {"random": 1}, "visualize_reward": True, "environment_kwargs": None}
    env = suite.load(domain_name=domain, task_name=task, **options)
    spec = env.action_spec()
    assert (type(spec), spec.dtype) == (dm_env.specs.BoundedArray, np.float64)
    kinds = {(type(x), x.dtype) for x in env.observation_spec().values()}
    assert kinds == {(dm_env.specs.Array, np.dtype(float))}
    env.reset()
    state = env.physics.get_state().copy()
    timestep = env.step(np.float32(spec.maximum))
    assert (timestep.discount, (env.physics.get_state() != state).any()) == (1, True)
    assert env.physics.render(height=84, width=84, camera_id=0).transpose(2, 0, 1).shape[0] == 3


if __name__ == "__main__":
    for case in sys.argv[1:]:
        project, *task = case.split("/")
        globals()[project](*task)
    assert "dm_control" not in sys.modules
