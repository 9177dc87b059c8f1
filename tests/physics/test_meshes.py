import jax
import numpy as np
import pytest

import mjxctrl
from tests.support import quick_only
from tests.test_package import python


@pytest.mark.parametrize("backend", quick_only(["mjx", "kernel", "mujoco"], ["kernel"]))
def test_jit_and_shard_map_share_a_batch_with_no_collectives(backend):
    python("-m", "tests.physics.on_devices", backend, JAX_NUM_CPU_DEVICES="4")


@pytest.mark.parametrize(
    "name", quick_only(["hopper/stand", "humanoid/walk", "quadruped/fetch"], ["hopper/stand"])
)
def test_a_model_with_contacts_builds_on_kernel_inside_shard_map_as_in_training(name):
    def rewards(keys):
        return jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=1)[1].reward)(keys)

    env, parts = mjxctrl.load(name, backend="kernel"), jax.P("devices")
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ["devices"])
    shared = jax.shard_map(rewards, mesh=mesh, in_specs=parts, out_specs=parts, check_vma=False)
    assert "custom_call" in jax.jit(shared).lower(jax.random.split(jax.random.key(0))).as_text()
