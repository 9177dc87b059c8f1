"""The programs for GPUs and TPUs, which need no such device to be built, and for several cores."""

import re

import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl.physics.transforms.batching import TILE
from mjxctrl.physics.transforms.platforms import as_on_accelerator
from tests.physics.test_mechanisms import MODELS
from tests.physics.test_pipeline import COUPLING, assert_small, creature, errors_against_c
from tests.slider import KEY, PUSH, slider
from tests.support import QUICK_ON_MJX, XmlTask, quick_only
from tests.test_package import python

COUNT = 3 * TILE + 1


@pytest.mark.parametrize("name", quick_only(mjxctrl.names(), QUICK_ON_MJX[:2]))
def test_a_step_lowers_with_no_callback_and_no_tiles(name):
    env = mjxctrl.load(name)
    states, _ = jax.eval_shape(jax.vmap(env.reset), jax.random.split(KEY, COUNT))
    actions = np.zeros((COUNT, *env.action_spec().shape))
    step = jax.vmap(lambda leaves, action: jax.tree.leaves(env.step(rebuild(leaves), action)))
    leaves, structure = jax.tree.flatten(states)
    rebuild = structure.unflatten
    export = jax.export.export(jax.jit(step), platforms=["cuda", "tpu"])
    program = export(leaves, actions).mlir_module()
    assert set(re.findall(r"custom_call @(\w+)", program)) <= {"cusolver_potrf_ffi"}
    for sign_of_a_cpu in ("xla_cpu", "inlineable", f"<4x{TILE}x"):
        assert sign_of_a_cpu not in program
    assert f"x{COUNT}xf32>" in program  # The environment axis is last, and whole.


def test_the_accelerators_stages_match_c(float64):
    """test_mechanisms.py has those of large models and of meshes."""
    with as_on_accelerator():
        assert_small(errors_against_c(creature(extra=COUPLING), lambda physics: physics.step(2)))


def test_the_switch_gives_the_program_that_an_accelerator_gets():
    def count_loops(platform):
        env = mjxctrl.Env(XmlTask(MODELS["on a plane"]))
        state, _ = jax.eval_shape(env.reset, KEY)
        traced = jax.jit(lambda physics: physics.count_contacts()).trace(state.physics)
        return traced.lower(lowering_platforms=(platform,)).as_text().count("stablehlo.while")

    with as_on_accelerator():
        switched = count_loops("cpu")
    assert switched == count_loops("cuda") != count_loops("cpu")


def test_forward_mode_derivatives_pass_through_a_step():
    env = slider("mjx")
    state, _ = env.reset(KEY)
    _, slope = jax.jvp(lambda push: env.step(state, push)[0].physics.data.qvel, [PUSH], [PUSH])
    np.testing.assert_allclose(slope, [env.control_timestep], rtol=1e-5)  # Of 1 kg.


SHARING = """
import jax, numpy as np, mjxctrl
from tests.slider import slider

def run(count):
    env, keys = slider("mjx", time_limit=0.3), jax.random.split(jax.random.key(0), count)
    return jax.jit(jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=6)))(keys)

alone = run(200)
mjxctrl.use_all_cores()
states, timesteps = run(COUNT)
assert len(states.physics.data.qpos.sharding.device_set) == 3
for x, y in zip(*map(jax.tree.leaves, ((states, timesteps), alone))):
    np.testing.assert_allclose(x, y[:COUNT], rtol=1e-6)
"""


@pytest.mark.parametrize("count", quick_only([198, 200], [200]))
def test_a_batch_that_is_shared_among_cores_gives_the_same_episodes(count):
    python("-c", f"COUNT = {count}{SHARING}", JAX_NUM_CPU_DEVICES="3")


def test_asking_for_all_cores_too_late_names_the_fix(monkeypatch):
    jax.numpy.zeros(1)
    monkeypatch.setattr("mjxctrl.physics.transforms.cores.usable_cores", lambda: 7)
    with pytest.raises(ValueError, match="before you load a task"):
        mjxctrl.use_all_cores()
