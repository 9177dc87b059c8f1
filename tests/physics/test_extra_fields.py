"""What a task gets when it asks for contacts, forces, the mass matrix and Jacobians."""

import copy

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl.physics.fields import EXTRA
from tests.physics import against_c
from tests.slider import KEY
from tests.support import XmlTask, quick_only

XML = """
<mujoco><option tolerance="0"/>
  <worldbody><geom name="floor" type="plane" size="1 1 1"/>
    <body name="base" pos="0 0 .098"><freejoint/><geom name="base" size=".1"/>
      <body name="arm" pos=".3 0 0"><joint name="hinge" axis="0 1 0"/><joint type="slide"/>
        <geom name="hand" size=".1" pos=".1 0 0"/>
        <body name="tool" pos="0 0 .3"><joint type="ball" pos="0 0 -.1"/><geom size=".02"/>
          <site name="tip" pos="0 .1 0"/></body>
      </body>
    </body>
  </worldbody>
</mujoco>"""


class Curious(XmlTask):
    extra_fields = EXTRA

    def initialize(self, physics, key):
        return physics.named.data.qvel.at[:].set(0.1 * jax.random.normal(key, (11,)))


def test_they_are_those_of_the_last_substep_or_of_the_new_state(float64):
    env = mjxctrl.Env(Curious(XML), control_timestep=0.01, backend="mujoco")
    state = env.reset(KEY)[0]
    model, last = env.to_mujoco(state)
    physics = env.step(state, np.zeros(0))[0].physics
    mujoco.mj_step(model, last, 5)
    mujoco.mj_rnePostConstraint(model, last)
    mujoco.mj_forward(model, now := copy.copy(last))
    named, mass = physics.named.data, np.zeros((11, 11))
    mujoco.mju_sym2dense(mass, now.M, model.M_rownnz, model.M_rowadr, model.M_colind)
    for ours, theirs in [
        (named.cfrc_ext["arm"], last.body("arm").cfrc_ext),
        (named.qfrc_constraint[:], last.qfrc_constraint),
        (named.substep_xpos["tool"], last.body("tool").xpos),
        (named.cinert[:], now.cinert),
        (named.qfrc_bias["hinge"], now.joint("hinge").qfrc_bias),
        (named.M["hinge", "hinge"], mass[6:7, 6:7]),
        (physics.contacts.pos[:2], last.contact.pos),
        (physics.contact_force("hand", "floor"), last.body("arm").cfrc_ext[3:]),
        (physics.contact_force("world", kind="body"), -last.cfrc_ext[:, 3:].sum(0)),
        (physics.contact_force("hand", "base"), np.zeros(3)),
    ]:
        np.testing.assert_allclose(ours, theirs, atol=1e-10)
    assert physics.contacts.geom[:3].tolist() == [[0, 1], [0, 2], [-1, -1]]
    assert physics.contact_force("hand")[2] > 1

    jacobians = np.zeros((2, 3, 11))
    mujoco.mj_jacSite(model, now, *jacobians, 0)
    np.testing.assert_allclose(physics.jacobian("site", "tip"), jacobians, atol=1e-12)
    mujoco.mj_jacBody(model, now, *jacobians, 2)
    batch = jax.tree.map(lambda x: np.stack([x, x]), physics)
    np.testing.assert_allclose(np.array(batch.jacobian("body", "arm"))[:, 1], jacobians, atol=1e-12)


@pytest.mark.parametrize("backend", quick_only(["stock", "warp"], []))
def test_mjxs_own_engines_give_them_too(backend):
    model, states = mujoco.MjModel.from_xml_string(XML), []
    data = mujoco.MjData(model)
    data.qvel = np.random.default_rng(0).normal(size=model.nv) / 10
    for _ in range(4):
        mujoco.mj_step(model, data, 3)
        states.append(copy.copy(data))
    options = {"backend": "mjx", "tuned": False} if backend == "stock" else {"backend": backend}
    ours, theirs = against_c.step(model, states, **options), against_c.step(model, states, "mujoco")
    assert ours.keys() > {"cfrc_ext", "M", "contact_force"}
    assert against_c.above(against_c.differences(model, ours, theirs), 1e-3) == {}


def test_one_that_was_not_asked_for_says_how_to_ask():
    physics = mjxctrl.Env(XmlTask(XML), backend="mujoco").reset(KEY)[0].physics
    with pytest.raises(ValueError, match=r"extra_fields = \('cfrc_ext',\)"):
        _ = physics.named.data.cfrc_ext
    with pytest.raises(ValueError, match=r"extra_fields = \('contact',\)"):
        physics.contact_force("hand")


def test_a_misspelt_one_suggests_the_nearest():
    class Misspelt(XmlTask):
        extra_fields = ("contacts",)

    with pytest.raises(ValueError, match="Did you mean 'contact'"):
        mjxctrl.Env(Misspelt(XML))
