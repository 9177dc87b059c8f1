"""JAX's ordinary ways of using several devices. test_meshes.py runs this in a process with four."""

import contextlib
import re
import sys

import jax
import numpy as np
from jax import P

import mjxctrl
from mjxctrl import wrappers
from tests.slider import Slide, slider

COUNT = 8
COLLECTIVES = "all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"


class Looping(Slide):
    """Loops that start from constants, which `shard_map` refuses in a user's own code."""

    def initialize(self, physics, key):
        physics = super().initialize(physics, key).step(2)
        return physics.named.data.qpos.at[0].set(jax.random.uniform(key))

    def reward(self, physics):
        return jax.lax.fori_loop(0, 3, lambda _, x: x + physics.data.qpos[0], 0.0)


def episodes(env):
    return jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=5)[1])


def one_action_for_all(env):
    def run(keys):
        states, _ = jax.vmap(env.reset)(keys)
        return jax.vmap(env.step, (0, None))(states, np.ones(1, np.float32))[1]

    return run


def gradients(env):
    def total(push, key):
        return mjxctrl.rollout(env, key, lambda _: push, steps=5)[1].reward.sum()

    return jax.vmap(lambda key: jax.grad(total)(jax.random.uniform(key, (1,)), key))


def check(backend, program, way, is_set):
    def load():
        return wrappers.EpisodeStatistics(slider(backend, Looping(), time_limit=0.3))

    keys = jax.random.split(jax.random.key(0), COUNT)
    if program not in EXPECTED:
        EXPECTED[program] = jax.jit(program(load()))(keys)
    mesh = jax.make_mesh((2, 2), ("rows", "columns"))
    parts = P(("rows", "columns"))
    keys = jax.device_put(keys, jax.NamedSharding(mesh, parts))
    with jax.set_mesh(mesh) if is_set else contextlib.nullcontext():
        run = program(load())
        if way == "shard_map":
            run = jax.shard_map(run, mesh=None if is_set else mesh, in_specs=parts, out_specs=parts)
        compiled = jax.jit(run).lower(keys).compile()
        actual = compiled(keys)
    assert not re.search(COLLECTIVES, compiled.as_text())
    for x, y in zip(*map(jax.tree.leaves, (actual, EXPECTED[program])), strict=True):
        assert x.sharding.shard_shape(x.shape)[0] == COUNT // 4
        np.testing.assert_allclose(x, y, rtol=1e-5, atol=1e-7)


EXPECTED = {}

if __name__ == "__main__":
    for way in ("jit", "shard_map"):
        for is_set in (False, True):
            for program in (episodes, one_action_for_all):
                check(sys.argv[1], program, way, is_set)
        if sys.argv[1] != "mujoco":
            # With no mesh set, JAX 0.12 cannot batch the gradient of any scan under `jit` alone.
            check(sys.argv[1], gradients, way, is_set=way == "jit")
