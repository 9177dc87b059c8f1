import copy

import mujoco
import numpy as np
import pytest

from mjxctrl import mjcf
from mjxctrl.errors import UnknownNameError, UsageError
from tests.mjcf.support import BALL, JOINT, LEG, assert_same_parameters, leg, names


def test_attributes_are_the_specs():
    model = mjcf.Model("arm")
    model.option.timestep, model.nuserdata, model.name = 0.01, 3, "hand"
    compiled = model.compile()
    assert (compiled.opt.timestep, compiled.nuserdata, model.spec.modelname) == (0.01, 3, "hand")
    with pytest.raises(AttributeError, match="'worldbody'"):
        _ = model.wordlbody
    with pytest.raises(AttributeError, match="'nuserdata'"):
        model.nuserdat = 1
    with pytest.raises(UsageError, match="export"):
        model.to_zip("arm.zip")


def test_namespaces():
    arena, creature, limb = mjcf.Model(), mjcf.Model("creature"), leg()
    creature.attach(limb)
    creature.attach(mujoco.MjSpec.from_string(LEG))
    creature.attach(leg(), name="tail")
    arena.attach(creature, freejoint=True)
    assert names(arena.compile(), "joint") == [
        "creature/",
        *(f"creature/{name}/hip" for name in ("leg", "leg_1", "tail")),
    ]
    assert (arena.namespace_of(limb), arena.namespace_of(arena)) == ("creature/leg/", "")
    assert arena.name_of(limb.worldbody) == "creature/leg/"
    assert names(limb.compile(), "joint") == ["hip"]


def test_one_model_attached_twice():
    arena, limb = mjcf.Model(), leg()
    arena.attach(limb)
    arena.attach(limb)
    assert names(arena.compile(), "actuator") == ["leg/servo", "leg_1/servo"]
    with pytest.raises(UsageError, match=r"'leg/' and 'leg_1/'.*copy\(\)"):
        arena.name_of(limb.find("joint", "hip"))


def test_find():
    arena, limb = mjcf.Model(), leg()
    body = arena.attach(limb)
    slide = body.add_joint(name="x")
    assert arena.find("joint", "leg/hip") is limb.find("joint", "hip")
    assert arena.find("body", "leg/") is body
    assert arena.find("joint", "leg/x/") is slide
    assert arena.find_all("joint", attached=False) == [slide]
    assert arena.find_all("body") == [body, limb.find("body", "thigh")]
    with pytest.raises(UnknownNameError, match="'leg/hip'"):
        arena.find("joint", "leg/hpi")
    with pytest.raises(UnknownNameError, match="'joint'"):
        arena.find_all("joints")


def test_attaching_at_an_attached_models_site_nests_the_names():
    arena = mjcf.Model()
    arena.attach(leg())
    arena.attach(leg(), "leg/tip", name="shin")
    assert names(arena.compile(), "joint") == ["leg/hip", "leg/shin/hip"]


@pytest.mark.parametrize(
    "site",
    [
        '<site name="s" pos="1 2 3" euler="10 20 30"/>',
        '<site name="s" type="capsule" fromto="0 1 0 1 2 3"/>',
        '<frame pos="1 0 0" euler="0 0 90"><site name="s" pos="1 0 0" zaxis="1 1 0"/></frame>',
    ],
)
def test_the_attachment_body_has_the_sites_pose(site):
    arena = mjcf.from_string(f"<mujoco><worldbody>{site}</worldbody></mujoco>")
    arena.attach(leg(), "s")
    arena.attach(mjcf.from_string(BALL.replace('pos="1 0 0"', "")), "s")
    compiled = arena.compile()
    for body in ("leg/", "ball/ball"):
        np.testing.assert_allclose(compiled.body(body).pos, compiled.site("s").pos, atol=1e-15)
        np.testing.assert_allclose(compiled.body(body).quat, compiled.site("s").quat, atol=1e-15)


def test_references_follow_a_joint_of_an_attachment_body():
    arena = mjcf.Model()
    for _ in range(2):
        arena.attach(leg()).add_joint(name="x")
        arena.add_actuator(trntype=JOINT, target="x")
    compiled = arena.compile()
    driven = [compiled.joint(index).name for index in compiled.actuator_trnid[:2, 0]]
    assert driven == ["leg/x/", "leg_1/x/"]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda arena, limb: arena.attach(arena), "inside itself"),
        (lambda arena, limb: limb.attach(arena), "inside itself"),
        (lambda arena, limb: arena.attach(limb, "leg/tip"), "inside itself"),
        (lambda arena, limb: arena.attach(LEG), "Model or an MjSpec"),
        (lambda arena, limb: arena.attach(leg(), "leg/tpi"), "'leg/tip'"),
        (lambda arena, limb: arena.attach(leg(), limb.geom("bone")), "site or a body"),
        (lambda arena, limb: arena.attach(leg(), leg().site("tip")), "Attach its model first"),
        (lambda arena, limb: arena.attach(leg(), name="a/b"), "no '/'"),
        (lambda arena, limb: limb.attach(leg(), "tip", freejoint=True), "top level"),
        (lambda arena, limb: arena.detach(leg()), "not attached"),
    ],
)
def test_misuse_changes_nothing(misuse, message):
    arena, limb = mjcf.Model(), leg()
    arena.attach(limb)
    before = arena.compile()
    with pytest.raises(UsageError, match=message):
        misuse(arena, limb)
    assert_same_parameters(arena.compile(), before)


def test_detach_and_copy():
    arena, limb = mjcf.Model(), leg()
    arena.attach(limb, freejoint=True)
    arena.attach(leg())
    twin = copy.deepcopy(arena)
    arena.detach(limb)
    limb.find("joint", "hip").armature = 1
    assert names(arena.compile(), "body") == ["world", "leg_1/", "leg_1/thigh"]
    assert names(twin.compile(), "joint") == ["leg/", "leg/hip", "leg_1/hip"]
    assert not twin.compile().dof_armature.any()


def test_a_deleted_attachment_body_is_reported():
    arena = mjcf.Model()
    arena.delete(arena.attach(leg()))
    with pytest.raises(UsageError, match="detach"):
        arena.compile()


def test_a_child_with_its_own_free_joint_falls():
    world, arena = mjcf.Model(), mjcf.Model("arena")
    arena.attach(mjcf.from_string(BALL)).pos = [0, 2, 0]
    arena.attach(leg(), freejoint=True)
    world.attach(arena).pos = [0, 0, 3]
    compiled = world.compile()
    data = mujoco.MjData(compiled)
    np.testing.assert_array_equal(data.joint("arena/ball/root").qpos[:3], [1, 2, 3])
    mujoco.mj_step(compiled, data)
    assert data.joint("arena/ball/root").qvel[2] < 0
    for kind in ("body", "joint", "geom"):
        found = [world.name_of(element) for element in world.find_all(kind)]
        assert found == names(compiled, kind)[kind == "body" :]


@pytest.mark.parametrize("how", [{"at": "tip"}, {"freejoint": True}])
def test_a_childs_free_joint_below_the_top_level(how):
    limb = leg()
    limb.attach(mjcf.from_string(BALL), **how)
    with pytest.raises(UsageError, match=r"'ball/' brings its own free joint.*delete"):
        limb.compile()


def test_a_free_joint_added_below_the_top_level():
    limb = leg()
    limb.attach(leg(), "tip").add_freejoint()
    with pytest.raises(UsageError, match="top level"):
        limb.compile()


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize(
    "add",
    [
        lambda model: model.add_actuator(name="lost", trntype=JOINT, target="hpi"),
        lambda model: model.add_sensor(
            name="lost",
            type=mujoco.mjtSensor.mjSENS_TOUCH,
            objtype=mujoco.mjtObj.mjOBJ_SITE,
            objname="tpi",
        ),
        lambda model: model.add_tendon(name="lost").wrap_joint("hpi", 1),
        lambda model: model.add_exclude(name="lost", bodyname1="thigh", bodyname2="shin"),
        lambda model: model.add_pair(name="lost", geomname1="bone", geomname2="floor"),
        lambda model: model.add_equality(name="lost", type=mujoco.mjtEq.mjEQ_JOINT, name1="hpi"),
        lambda model: model.add_tuple(
            name="lost", objtype=[mujoco.mjtObj.mjOBJ_BODY], objname=["shin"], objprm=[0]
        ),
    ],
)
def test_an_element_that_refers_to_nothing_is_named(add, depth):
    model = leg()
    add(model)
    for _ in range(depth):
        model, child = mjcf.Model(), model
        model.attach(child)
    with pytest.raises(UsageError, match="'lost'"):
        model.compile()


def test_references_to_a_child_keep_their_place_and_their_path():
    model = leg()
    model.attach(leg())
    model.worldbody.add_site(name="side", pos=[0, 1, 0])
    rope = model.add_tendon(name="rope")
    rope.wrap_site("tip")
    rope.wrap_geom("leg/socket", "side")
    rope.wrap_site("leg/tip")
    rope.wrap_pulley(2)
    rope.wrap_site("side")
    rope.wrap_site("tip")
    model.add_tendon(name="cord").wrap_joint("hip", 3)
    model.add_actuator(name="far", trntype=JOINT, target="leg/hip")
    model.add_actuator(name="near", trntype=mujoco.mjtTrn.mjTRN_TENDON, target="cord")
    compiled = model.compile()
    assert names(compiled, "actuator") == ["servo", "far", "near", "leg/servo"]
    assert names(compiled, "tendon") == ["rope", "cord"]
    assert compiled.wrap_prm.tolist() == [0, compiled.site("side").id, 0, 2, 0, 0, 3]
    assert compiled.wrap_objid[1] == compiled.geom("leg/socket").id


def test_a_childs_reference_to_the_world_is_kept():
    extra = """<equality><weld body1="thigh" body2="world"/></equality>
      <contact><exclude body1="world" body2="thigh"/></contact>
      <sensor><framepos objtype="site" objname="tip" reftype="xbody" refname="world"/></sensor>"""
    arena = mjcf.Model()
    arena.attach(mjcf.from_string(LEG.replace("</mujoco>", extra + "</mujoco>")))
    compiled = arena.compile()
    assert compiled.eq_obj2id[0] == compiled.sensor_refid[1] == compiled.body("world").id
    assert compiled.nexclude == 1


def test_unnamed_elements_keep_their_names():
    model = mjcf.Model()
    body = model.worldbody.add_body()
    first = body.add_geom(size=[1, 0, 0])
    model.compile()
    model.worldbody.add_geom(size=[1, 0, 0])
    assert names(model.compile(), "geom") == ["/unnamed_geom_1", "/unnamed_geom_0"]
    assert first.name == "/unnamed_geom_0"
