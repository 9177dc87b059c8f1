import pytest

from tests.support import quick_only
from tests.test_package import python


@pytest.mark.parametrize("backend", quick_only(["mjx", "kernel", "mujoco"], ["kernel"]))
def test_jit_and_shard_map_share_a_batch_with_no_collectives(backend):
    python("-m", "tests.physics.on_devices", backend, JAX_NUM_CPU_DEVICES="4")
