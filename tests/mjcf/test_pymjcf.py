"""The same scenes, built here and with dm_control's PyMJCF."""

import mujoco
from dm_control import mjcf as pymjcf
from hypothesis import given, settings
from hypothesis import strategies as st

from mjxctrl import mjcf
from tests.mjcf.support import JOINT, LEG, MESHED, assert_same_parameters, names, tetrahedron

KINDS = "body joint geom site camera light actuator sensor tendon equality material".split()
LAMP = """<mujoco model="lamp">
  <option density="1.2"><flag energy="enable"/></option>
  <compiler boundmass="0.01"/>
  <visual><headlight ambient="0.3 0.3 0.3"/></visual>
  <custom><numeric name="watts" data="40"/></custom>
  <worldbody>
    <geom size="0.07"/><light name="bulb" mode="targetbody" target="arm"/>
    <body name="arm">
      <joint name="a" type="slide"/><joint name="b"/><geom size="0.1"/><camera name="eye"/>
      <body name="shade"><geom name="shade" type="box" size="0.1 0.2 0.3"/></body>
      <site name="tip" zaxis="1 2 3"/>
    </body>
  </worldbody>
  <contact><exclude body1="arm" body2="shade"/></contact>
  <tendon>
    <fixed name="cord"><joint joint="a" coef="1"/><joint joint="b" coef="2"/></fixed>
  </tendon>
  <equality><joint name="link" joint1="a" joint2="b"/></equality>
  <actuator><motor name="pull" tendon="cord"/></actuator>
</mujoco>"""

trees = st.recursive(
    st.tuples(st.sampled_from([LEG, LAMP]), st.just([])),
    lambda inner: st.tuples(
        st.sampled_from([LEG, LAMP]),
        st.lists(
            st.tuples(inner, st.sampled_from([None, "tip"]), st.sampled_from([None, "", "x"])),
            max_size=3,
        ),
    ),
    max_leaves=5,
)


def assert_same(ours, theirs):
    compiled = ours.compile()
    expected = mujoco.MjModel.from_xml_string(theirs.to_xml_string(), theirs.get_assets())
    assert_same_parameters(compiled, expected, tolerance=1e-12)
    for kind in KINDS:
        named = [
            [None if "unnamed" in name else name for name in names(model, kind)]
            for model in (compiled, expected)
        ]
        assert named[0] == named[1]
        found = [ours.name_of(element) for element in ours.find_all(kind)]
        assert found == names(compiled, kind)[kind == "body" :]


def build(tree):
    xml, children = tree
    ours, theirs = mjcf.from_string(xml), pymjcf.from_xml_string(xml)
    for child, site, joint in children:
        our_child, their_child = build(child)
        body = ours.attach(our_child, site)
        frame = (theirs.find("site", site) if site else theirs).attach(their_child)
        if joint is not None:
            body.add_joint(name=joint, axis=[1, 0, 0])
            frame.add("joint", name=joint or None, axis=[1, 0, 0])
    return ours, theirs


@settings(max_examples=25)
@given(trees, st.booleans())
def test_random_trees(tree, is_free):
    ours, theirs = mjcf.Model(), pymjcf.RootElement()
    our_child, their_child = build(tree)
    ours.attach(our_child, freejoint=is_free).pos = [0, 0, 1]
    frame = theirs.attach(their_child)
    frame.pos = [0, 0, 1]
    if is_free:
        frame.add("freejoint")
    assert_same(ours, theirs)


def test_edits_after_attaching_and_references_across_models():
    ours, theirs = mjcf.Model(), pymjcf.RootElement()
    our_legs = [mjcf.from_string(LEG) for _ in range(2)]
    their_legs = [pymjcf.from_xml_string(LEG) for _ in range(2)]
    for our_leg, their_leg, x in zip(our_legs, their_legs, (1, 2), strict=True):
        ours.attach(our_leg, ours.worldbody.add_site(name=f"at{x}", pos=[x, 0, 0]))
        theirs.worldbody.add("site", name=f"at{x}", pos=[x, 0, 0]).attach(their_leg)

    our_legs[0].worldbody.add_geom(name="late", size=[0.2, 0, 0])
    our_legs[0].add_sensor(
        name="speed",
        type=mujoco.mjtSensor.mjSENS_JOINTVEL,
        objtype=mujoco.mjtObj.mjOBJ_JOINT,
        objname="hip",
    )
    our_legs[1].default.geom.friction[0] = 0.3
    hip = ours.name_of(our_legs[1].find("joint", "hip"))
    ours.add_actuator(name="boost", trntype=JOINT, target=hip, gear=[3, 0, 0, 0, 0, 0])
    rope = ours.add_tendon(name="rope", stiffness=[4, 0, 0])
    for our_leg in our_legs:
        rope.wrap_site(ours.name_of(our_leg.find("site", "tip")))
    ours.add_exclude(bodyname1="leg/thigh", bodyname2="leg_1/thigh")
    ours.add_pair(geomname1="leg/bone", geomname2="leg_1/socket", condim=1)

    their_legs[0].worldbody.add("geom", name="late", size=[0.2])
    their_legs[0].sensor.add("jointvel", name="speed", joint="hip")
    their_legs[1].default.geom.friction = [0.3]
    theirs.actuator.add("motor", name="boost", joint=their_legs[1].find("joint", "hip"), gear=[3])
    rope = theirs.tendon.add("spatial", name="rope", stiffness=[4])
    for their_leg in their_legs:
        rope.add("site", site=their_leg.find("site", "tip"))
    theirs.contact.add("exclude", body1="leg/thigh", body2="leg_1/thigh")
    theirs.contact.add("pair", geom1="leg/bone", geom2="leg_1/socket", condim=1)
    assert_same(ours, theirs)
    assert_same(ours.copy(), theirs)


def test_different_assets_of_one_name(tmp_path):
    ours, theirs = mjcf.Model(), pymjcf.RootElement()
    for edge in (1, 2):
        folder = tmp_path / str(edge)
        (folder / "meshes").mkdir(parents=True)
        (folder / "meshes/rock.obj").write_bytes(tetrahedron(edge))
        (folder / "rock.xml").write_text(MESHED)
        ours.attach(mjcf.from_path(folder / "rock.xml"))
        theirs.attach(pymjcf.from_path(str(folder / "rock.xml")))
    assert_same(ours, theirs)
