import numpy as np
import pytest

from mjxctrl import mjcf
from mjxctrl.errors import UnknownNameError
from tests.mjcf.support import JOINT, assert_same_parameters, leg

CLASSES = """<mujoco>
  <default>
    <geom size="0.1" {main}/>
    <default class="a"><geom {a}/><default class="b"/><default class="unused"/></default>
    <default class="own"><geom condim="6"/><default class="under"/></default>
  </default>
  <worldbody>
    <geom/><geom condim="4"/><geom class="a"/><geom class="b"/><geom class="under"/>
    <body childclass="b"><geom/></body>
  </worldbody>
</mujoco>"""


def test_a_late_change_is_as_if_it_had_been_in_the_xml():
    model = mjcf.from_string(CLASSES.format(main="", a=""))
    model.default.geom.condim = 1
    model.find_default("a").geom.rgba = [1, 0, 0, 1]
    expected = mjcf.from_string(CLASSES.format(main='condim="1"', a='rgba="1 0 0 1"'))
    for one in (model, expected):
        one.worldbody.add_geom(one.find_default("unused"))
    assert_same_parameters(model.compile(), expected.compile())


def test_a_later_element_keeps_what_it_was_given():
    model = mjcf.Model()
    body = model.worldbody
    body.add_geom(size=[1, 0, 0])
    model.default.geom.condim = 1
    body.add_geom(size=[1, 0, 0], condim=3)
    body.add_geom(size=[1, 0, 0])
    assert model.compile().geom_condim.tolist() == [1, 3, 1]


def test_every_kind_follows_and_no_other_model_does():
    arena, limb = mjcf.Model(), leg()
    arena.attach(limb, freejoint=True)
    limb.add_tendon().wrap_joint("hip", 1)
    strong = limb.add_default("strong")
    limb.add_actuator(strong, trntype=JOINT, target="hip")
    arena.default.joint.armature = 9
    limb.default.joint.armature = 0.5
    limb.default.tendon.frictionloss = 2
    limb.default.material.shininess = 0.25
    limb.find_default("strong").actuator.gear[0] = 50
    for compiled in (arena.copy().compile(), arena.compile()):
        np.testing.assert_array_equal(compiled.dof_armature, [0] * 6 + [0.5])
        assert compiled.actuator_gear[:, 0].tolist() == [1, 50]
        assert (compiled.tendon_frictionloss[0], compiled.mat_shininess[0]) == (2, 0.25)


def test_a_misspelt_class():
    with pytest.raises(UnknownNameError, match="'soft'"):
        leg().find_default("sfot")


@pytest.mark.filterwarnings("error")
def test_a_model_with_settings_of_its_own_changes_its_defaults_quietly():
    model = mjcf.from_string(
        """<mujoco><option timestep="0.01"><flag multiccd="disable" energy="enable"/></option>
        <size memory="1M" nuserdata="2"/><visual><map znear="1"/></visual>
        <statistic extent="3"/><worldbody><geom size="1"/></worldbody></mujoco>"""
    )
    model.default.geom.condim = 6
    assert model.compile().geom_condim == 6
