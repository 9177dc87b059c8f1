import copy
import gc
import weakref

import mujoco
import pytest

from mjxctrl import mjcf
from mjxctrl.errors import UsageError
from mjxctrl.mjcf.model import layout_of
from mjxctrl.mjcf.naming import is_element, locate
from tests.mjcf.support import LEG, leg


@pytest.fixture(params=["with its layout", "through the spec"])
def compile_model(request):
    if request.param == "with its layout":
        return lambda model: (model.compile(), layout_of(model))
    return lambda model: (copy.copy(model.to_spec().compile()),)


def test_a_handle_is_found_at_every_level(compile_model):
    arena, creature, limb = mjcf.Model("arena"), mjcf.Model("creature"), leg()
    hinge = creature.attach(limb).add_joint()
    body = arena.attach(creature, freejoint=True)
    geom = creature.worldbody.add_geom(size=[1, 0, 0])
    hip = limb.find("joint", "hip")
    outer, middle, inner = map(compile_model, (arena, creature, limb))
    assert locate(hip, *outer) == (mujoco.mjtObj.mjOBJ_JOINT, "creature/leg/hip")
    assert [locate(hip, *model)[1] for model in (middle, inner)] == ["leg/hip", "hip"]
    assert [locate(one, *outer)[1] for one in (body, hinge, geom, limb.worldbody)] == [
        *("creature/", "creature/leg/", "creature//unnamed_geom_0", "creature/leg/")
    ]


def test_a_namesake_is_not_bound(compile_model):
    outer, inner, stranger = leg(), leg(), leg()
    outer.attach(inner, "tip")
    compiled = compile_model(outer)
    compile_model(inner)
    compile_model(stranger)
    assert locate(inner.find("joint", "hip"), *compiled)[1] == "leg/hip"
    late = inner.worldbody.add_site(name="late")
    for element in (stranger.find("joint", "hip"), leg().joint("hip"), late):
        with pytest.raises(UsageError, match="not in this compiled model"):
            locate(element, *compiled)


def test_a_model_attached_twice_is_ambiguous(compile_model):
    arena, limb = mjcf.Model(), leg()
    arena.attach(limb)
    arena.attach(limb)
    with pytest.raises(UsageError, match=r"copy\(\).*full name"):
        locate(limb.find("joint", "hip"), *compile_model(arena))


def test_a_handle_outlives_its_model_and_nothing_outlives_the_handle():
    arena, limb = mjcf.Model(), leg()
    arena.attach(limb)
    hip, spec, reference = limb.find_all("joint")[0], arena.to_spec(), weakref.ref(limb.spec)
    spec.worldbody.add_site(name="added")
    del arena, limb
    gc.collect()
    assert locate(hip, spec.compile())[1] == "leg/hip"
    del hip
    assert reference() is None


def test_elements_from_an_xml_attach_or_include(compile_model):
    xml = """<mujoco model="m">
      <include file="floor.xml"/><asset><model name="leg" file="leg.xml"/></asset>
      <worldbody><frame><attach model="leg" body="thigh" prefix="left-"/></frame></worldbody>
    </mujoco>"""
    floor = '<mujoco><worldbody><geom name="floor" size="1"/></worldbody></mujoco>'
    arena, child = mjcf.Model(), mjcf.from_string(xml, {"leg.xml": LEG, "floor.xml": floor})
    arena.attach(child)
    compiled = compile_model(arena)
    found = [locate(geom, *compiled)[1] for geom in child.find_all("geom")]
    assert found == ["m/floor", "m/left-bone"]


def test_a_layout_holds_whatever_has_been_renamed():
    outer, inner = leg(), leg()
    outer.attach(inner, "tip")
    inner.compile()
    spec = outer.to_spec()
    spec.geom("leg/bone").name = "shin"
    assert locate(inner.find("joint", "hip"), spec.compile(), layout_of(outer))[1] == "leg/hip"


def test_a_plain_specs_handles():
    spec = mujoco.MjSpec.from_string(LEG)
    unnamed = spec.worldbody.add_site()
    compiled = spec.compile()
    assert locate(spec.geom("bone"), compiled) == (mujoco.mjtObj.mjOBJ_GEOM, "bone")
    with pytest.raises(UsageError, match="no name"):
        locate(unnamed, compiled)
    assert [is_element(value) for value in (unnamed, spec, "bone")] == [True, False, False]
