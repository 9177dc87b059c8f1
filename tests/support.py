"""Helpers that several test modules share."""

import contextlib
import dataclasses
import functools
import resource

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl import registry
from mjxctrl.composer.environment import before_first, compiled_task
from mjxctrl.physics.physics import on_backend

BATCH = 64

QUICK_ON_MJX = ("cartpole/swingup", "hopper/hop", "humanoid/run")
"""The tasks that `make test` compiles for the mjx backend. `make sweep` does all."""

QUICK_ON_KERNEL = ("hopper/hop",)

COMPOSED_ON_KERNEL = (
    "locomotion/ant_go_to_target",
    "locomotion/cmu_humanoid_tracking",
    "soccer/boxhead",
    "manipulation/lift_brick_features",
)
"""The sweep runs these and the whole suite on the kernel backend."""

QUICK_COMPOSED = (
    "locomotion/cmu_humanoid_run_gaps",
    "locomotion/ant_maze_forage",
    "soccer/boxhead",
    "manipulation/reassemble_5_bricks_random_order_vision",
)
"""Of the composed tasks, those whose contract `make test` checks on the mujoco backend."""

SIBLINGS = """
    acrobot/swingup_sparse cartpole/balance_sparse cartpole/swingup_sparse dog/stand dog/walk
    dog/trot hopper/stand humanoid/stand humanoid/walk humanoid_CMU/stand humanoid_CMU/walk
    quadruped/walk walker/stand walker/run cartpole/two_poles finger/turn_easy lqr/lqr_6_2
    manipulator/bring_peg manipulator/insert_ball reacher/easy stacker/stack_2 swimmer/swimmer15
""".split()
"""Each is a close variant of another task, so `make test` compares its model and its returns."""

_QUICK = {"mjx": QUICK_ON_MJX, "kernel": QUICK_ON_KERNEL}


def quick_only(values, quick):
    """Parameters, of which all but the `quick` ones are marked for the sweep."""
    return [x if x in quick else pytest.param(x, marks=pytest.mark.sweep) for x in values]


def every_task(backend, slow=(), tag="suite"):
    """Parameters (name, backend), marked for the sweep where they would take too long."""

    def is_quick(name):
        if name not in mjxctrl.names("suite"):
            return backend == "mujoco" and name in QUICK_COMPOSED
        return name not in (*SIBLINGS, *slow) if backend == "mujoco" else name in _QUICK[backend]

    return [
        pytest.param(name, backend, marks=() if is_quick(name) else pytest.mark.sweep)
        for name in mjxctrl.names(tag)
        if backend in fast_backends(name) or backend == "mujoco"
    ]


def fast_backends(name):
    """Those of mjx and kernel on which this task is tested."""
    on_both = name in (*mjxctrl.names("suite"), *COMPOSED_ON_KERNEL)
    return ["mjx", "kernel"] if on_both else ["mjx"]


def on_fast_backends(names, quick=()):
    """Parameters (name, backend), of which all but the `quick` names are marked for the sweep."""
    return [
        pytest.param(name, backend, marks=() if name in quick else pytest.mark.sweep)
        for name in names
        for backend in fast_backends(name)
    ]


class Batched:
    """An environment's jitted batch functions, with a count of how often `step` was traced."""

    def __init__(self, env, reset_by_stepping=False):
        self.env, self.traces = env, 0
        self.count = (
            BATCH // 2
            if env.backend == "mujoco" and compiled_task(env).backend.mj_model.nv > 32
            else BATCH
        )
        # `step` holds all of `reset`, so starting from an ended state saves compiling it twice.
        self._reset_by_stepping, self._ended = (
            reset_by_stepping,
            jax.jit(jax.vmap(functools.partial(before_first, env))),
        )
        self._reset = jax.jit(jax.vmap(env.reset))
        self.step = jax.jit(self._step)

    def reset(self, seed):
        keys = jax.random.split(jax.random.key(seed), self.count)
        if not self._reset_by_stepping:
            return self._reset(keys)
        return self.step(self._ended(keys)[0], self.actions(np.random.default_rng(0)))

    def actions(self, rng):
        spec = self.env.action_spec()
        low, high = np.maximum(spec.minimum, -1), np.minimum(spec.maximum, 1)
        return rng.uniform(low, high, (self.count, *spec.shape)).astype(spec.dtype)

    def _step(self, states, actions):
        self.traces += 1
        return jax.vmap(self.env.step)(states, actions)


@functools.lru_cache(4)
def batched(name, backend):
    """Images are drawn alike on every backend, so the cameras are on for mujoco alone."""
    options = {} if backend == "mujoco" else registry.without_camera(name)
    env = mjxctrl.load(name, backend=backend, **options)
    return Batched(env, backend == "kernel" or (backend == "mjx" and name not in QUICK_ON_MJX))


def quickly_compiled(function):
    """For what runs once. LLVM's optimisations would take most of its time."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def moved_to(env, states):
    """States of the mujoco backend, for this environment on another."""
    return states.replace(physics=on_backend(states.physics, compiled_task(env).backend))


@dataclasses.dataclass(frozen=True)
class XmlTask(mjxctrl.Task):
    """Any model as a task."""

    xml: str

    def build(self):
        return mujoco.MjSpec.from_string(self.xml)

    def observe(self, physics):
        return {"qpos": physics.data.qpos}

    def reward(self, physics):
        return physics.data.qpos[0]


def relative_error(actual, expected):
    """For each entry of the first axis, the largest |a - b| / (1 + |b|)."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    error = np.abs(actual - expected) / (1 + np.abs(expected))
    return error.reshape(len(error), -1).max(1, initial=0)


def flatten(observation):
    """A batch of observations as one row each."""
    return np.hstack([np.reshape(x, (len(x), np.size(x) // len(x))) for x in observation.values()])


def stack(trees):
    return jax.tree.map(lambda *xs: np.stack(xs), *trees)


def take(tree, index):
    return jax.tree.map(lambda x: np.asarray(x)[index], tree)


@contextlib.contextmanager
def files_limited_to(size):
    """A write past so many bytes fails, here and in child processes, much as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
