import operator

import mujoco
import numpy as np
import pytest

from mjxctrl import mjcf
from mjxctrl.errors import UsageError
from tests.mjcf.support import LEG, leg

pytestmark = pytest.mark.filterwarnings("error")


def scene(parent="", child=""):
    arena = mjcf.from_string(f'<mujoco model="arena">{parent}</mujoco>')
    limb = mjcf.from_string(LEG.replace("</mujoco>", f"{child}</mujoco>"))
    arena.attach(limb)
    return arena, limb


@pytest.mark.parametrize(
    ("xml", "field", "value"),
    [
        ('<option timestep="0.01"/>', "opt.timestep", 0.01),
        ('<option gravity="0 0 -1"/>', "opt.gravity", [0, 0, -1]),
        ('<option integrator="RK4"/>', "opt.integrator", 1),
        ('<visual><global offwidth="900"/></visual>', "vis.global_.offwidth", 900),
        ('<visual><rgba fog="1 0 0 1"/></visual>', "vis.rgba.fog", [1, 0, 0, 1]),
        ('<statistic extent="7"/>', "stat.extent", 7),
        ('<statistic center="1 2 3"/>', "stat.center", [1, 2, 3]),
        ('<size nuserdata="5"/>', "nuserdata", 5),
        ('<size memory="3M"/>', "narena", 3 * 2**20),
        ('<compiler boundmass="9"/>', "body_mass", [0, 9, 9]),
        ('<custom><numeric name="n" data="4"/></custom>', "numeric_data", [4]),
    ],
)
def test_what_one_side_sets_or_both_agree_on_is_adopted(xml, field, value):
    for sides in ((xml, ""), ("", xml), (xml, xml)):
        compiled = scene(*sides)[0].compile()
        np.testing.assert_array_equal(operator.attrgetter(field)(compiled), np.squeeze(value))


def test_values_set_from_python():
    arena, limb = scene()
    limb.option.timestep = 0.01
    assert arena.compile().opt.timestep == 0.01
    assert arena.option.timestep == 0.002
    arena.option.timestep = 0.005
    with pytest.raises(
        UsageError, match=r"'arena' sets option.timestep to 0.005, and 'leg' .*0.01"
    ):
        arena.compile()


@pytest.mark.parametrize(
    ("xml", "one", "other", "field"),
    [
        ('<option timestep="{}"/>', 0.002, 0.01, "timestep"),  # The first is MuJoCo's default.
        ('<option iterations="{}"/>', 100, 5, "iterations"),
        ('<option cone="{}"/>', "pyramidal", "elliptic", "cone"),
        ('<option><flag contact="{}"/></option>', "enable", "disable", "mjDSBL_CONTACT"),
        ('<visual><map haze="{}"/></visual>', 0.3, 0.5, "haze"),
        ('<statistic extent="{}"/>', 1, 2, "extent"),
        ('<compiler boundmass="{}"/>', 0, 2, "boundmass"),
    ],
)
def test_two_values_conflict(xml, one, other, field):
    with pytest.raises(UsageError, match=f"'arena' sets .*{field}.*'leg'.*the same"):
        scene(xml.format(one), xml.format(other))[0].compile()


def test_flags_are_joined_and_capacities_take_the_larger():
    arena, limb = scene('<option><flag contact="disable"/></option><size nuserdata="2"/>')
    limb.option.disableflags, limb.nuserdata = int(mujoco.mjtDisableBit.mjDSBL_GRAVITY), 4
    compiled = arena.compile()
    bits = mujoco.mjtDisableBit
    assert compiled.opt.disableflags == bits.mjDSBL_CONTACT | bits.mjDSBL_GRAVITY
    assert compiled.nuserdata == 4


def test_each_model_keeps_its_angle_units():
    arena, _ = scene('<compiler angle="radian" eulerseq="zyx"/>')
    arena.find("body", "leg/").add_joint(range=[-1, 1])
    compiled, alone = arena.compile(), leg().compile()
    np.testing.assert_array_equal(compiled.jnt_range, [[-1, 1], alone.jnt_range[0]])
    np.testing.assert_array_equal(compiled.body("leg/thigh").quat, alone.body("thigh").quat)


def test_a_childs_total_mass_is_refused():
    with pytest.raises(UsageError, match=r"'leg' sets compiler.settotalmass"):
        scene(child='<compiler settotalmass="5"/>')[0].compile()


def test_a_child_discards_only_its_own_visual_geoms():
    arena, limb = scene(child='<compiler discardvisual="true"/>')
    for model in (arena, limb):
        model.worldbody.add_geom(name="paint", size=[1, 0, 0], contype=0, conaffinity=0)
    assert [geom.name for geom in arena.to_spec().geoms] == ["paint", "leg/socket", "leg/bone"]
