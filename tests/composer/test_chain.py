"""The kinematics under both searches for a pose, against C's."""

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl import rotations
from mjxctrl.composer.initializers.chain import Chain
from tests.physics.test_pipeline import creature, random_states
from tests.support import XmlTask, take


@pytest.mark.parametrize("site", ["pad", "bob"])
def test_a_sites_pose_and_jacobian_are_cs(site, float64):
    """One hangs from a free body by every kind of joint, and the other from a mocap body."""
    env = mjxctrl.Env(XmlTask(creature()), backend="mujoco")
    physics = jax.tree.map(jax.numpy.asarray, take(random_states(env, spread=0.3), 0))
    physics = physics.named.data.mocap_quat.at["hook"].set([1, 0.5, 0.2, 0])
    model, data = env.to_mujoco(env.reset(jax.random.key(0))[0].replace(physics=physics))
    chain = Chain(physics, site)
    pos, quat, jacobian = jax.jit(chain.pose)(physics.data.qpos)

    expected = np.zeros((6, model.nv))
    mujoco.mj_jacSite(model, data, expected[:3], expected[3:], model.site(site).id)
    np.testing.assert_allclose(pos, data.site(site).xpos, atol=1e-14)
    np.testing.assert_allclose(rotations.to_matrix(quat).ravel(), data.site(site).xmat, atol=1e-14)
    np.testing.assert_allclose(jacobian, expected[:, chain.dofs], atol=1e-14)
