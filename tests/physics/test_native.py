import copy

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from mjxctrl.physics import exchange
from mjxctrl.physics.backends.native import NativeBackend
from mjxctrl.physics.fields import INPUTS, OUTPUTS
from mjxctrl.physics.physics import at_rest, masked_step
from tests.support import take

COUNT = 11  # More than one group of terrains, and not a whole number of them.
HOPPER = """
<mujoco>
  <asset><hfield name="hills" size="1 1 .1 .1" nrow="4" ncol="4"/></asset>
  <worldbody>
    <geom name="hills" type="hfield" hfield="hills"/>
    <geom name="step" type="box" size=".001 .001 .001" pos="0 0 -5"/>
    <geom name="wall" type="box" size=".001 .001 .001" pos="0 0 -5"/>
    <body pos="0 0 .15"><freejoint/><geom name="head" size=".1"/>
      <body><joint name="hip" axis="0 1 0"/>
        <geom name="leg" type="capsule" size=".04" fromto="0 0 0 .4 0 0"/><site name="foot"/>
      </body>
    </body>
  </worldbody>
  <actuator><position name="hip" joint="hip" kp="5" timeconst=".02"/></actuator>
  <sensor>
    <actuatorpos actuator="hip"/><actuatorvel actuator="hip"/><actuatorfrc actuator="hip"/>
    <jointactuatorfrc joint="hip"/><accelerometer site="foot"/>
  </sensor>
</mujoco>"""
PAIRS = [("head", "hills"), ("leg", "hills"), (["head", "leg"], "step"), ("wall", None)]


def draw(rng, has_terrain):
    """One episode in plain MuJoCo, compiled with its scenery in place."""
    spec = mujoco.MjSpec.from_string(HOPPER)
    for name in ("step", "wall"):
        spec.geom(name).pos = rng.uniform([-0.3, -0.3, 0], [0.6, 0.3, 0.1])
        spec.geom(name).size = rng.uniform(0.05, 0.15, 3)
    model = spec.compile()
    model.hfield_data[:] = rng.uniform(size=16) * has_terrain
    data = mujoco.MjData(model)
    data.qpos[7], data.qvel, data.ctrl, data.act = 0.2, rng.normal(size=7), 1, 0.5
    return model, data


@pytest.fixture(params=[False, True], ids=["flat", "terrain"])
def episodes(request, float64):
    """Episodes in plain MuJoCo, and the same as a batch of one model with overrides."""
    rng = np.random.default_rng(0)
    theirs = [draw(rng, request.param) for _ in range(COUNT)]
    rest = at_rest(NativeBackend(mujoco.MjModel.from_xml_string(HOPPER), None, ()))
    ours = jax.tree.map(lambda x: np.stack([x] * COUNT), rest)
    for name in ("geom_pos", "geom_size", *["hfield_data"] * request.param):
        ours = ours._write_model(name, np.array([getattr(x, name) for x, _ in theirs], float))
    for name in ("qpos", "qvel", "ctrl", "act"):
        ours = ours._write_data(name, np.array([getattr(x, name) for _, x in theirs]))
    return ours, theirs


def test_a_batch_steps_some_and_starts_others_bit_for_bit_as_c_does(episodes):
    ours, theirs = episodes
    held = np.arange(COUNT) % 3 == 1
    step = jax.jit(jax.vmap(lambda physics, held: masked_step(physics, ~held, 4, False)))
    step(ours, jnp.zeros(COUNT, bool))  # Whatever this leaves behind must not matter.
    ours = step(ours, held)
    for i, (model, data) in enumerate(theirs):
        if held[i]:
            model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
            mujoco.mj_forward(model, data)
        else:
            mujoco.mj_step(model, data, 4)
            mujoco.mj_step1(model, data)
        for name in INPUTS + OUTPUTS:
            expected = np.ravel(getattr(data, name))
            np.testing.assert_array_equal(getattr(ours.data, name)[i].ravel(), expected, name)


def test_each_environment_is_asked_about_its_own_scenery(episodes):
    ours, theirs = episodes

    def count(model, data, geoms, others):
        mujoco.mj_forward(model, data := copy.copy(data))
        names = [{model.geom(i).name for i in pair} for pair in data.contact.geom]
        geoms = set(np.atleast_1d(geoms))
        return sum(bool(x & geoms) and (others is None or others in x) for x in names)

    expected = np.array([[count(*episode, *pair) for pair in PAIRS] for episode in theirs])
    assert (expected[:, 2:] > 0).any(0).all()
    assert (expected[:, 2:] == 0).any(0).all()
    touching, counted = jax.jit(
        lambda x: (x.touching_each(PAIRS), x.count_contacts(between=PAIRS[2]))
    )(ours)
    np.testing.assert_array_equal(touching, expected > 0)
    np.testing.assert_array_equal(counted, expected[:, 2])


def test_an_exported_model_has_the_contacts_of_its_resized_scenery(episodes):
    ours, theirs = episodes
    for i, (model, data) in enumerate(theirs):
        mujoco.mj_forward(model, data)
        _, exported = exchange.to_mujoco(take(ours, i))
        assert sorted(exported.contact.geom.tolist()) == sorted(data.contact.geom.tolist())
