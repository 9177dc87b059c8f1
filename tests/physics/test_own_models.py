"""Features and writes that a backend could pass over in silence."""

import copy
import dataclasses

import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.backends import known_fields, make_backend
from mjxctrl.physics.model import constants, conversion
from mjxctrl.physics.physics import at_rest
from mjxctrl.variations import Uniform
from tests.in_numpy import in_numpy
from tests.physics import against_c, test_colliders
from tests.physics.random_models import random_states
from tests.slider import KEY
from tests.support import XmlTask

pytestmark = pytest.mark.filterwarnings("ignore:.*(branch|armature).*")


def arm(name, y, joint=""):
    return f"""<body pos="0 {y} 1"><joint name="{name}" axis="0 1 0" {joint}/>
      <geom size=".05" pos=".2 0 0" mass="1"/></body>"""


PITFALLS = f"""
<mujoco><option integrator="implicitfast" timestep=".01" tolerance="0"/>
  <worldbody><geom name="floor" type="plane" size="1 1 1"/>
    {arm("damped", 1)}{arm("muscular", 2)}{arm("servoed", 3)}{arm("l", 4)}{arm("r", 5)}
    {arm("narrow", 6, 'range="-1 1" margin=".05"')}
    <body pos="0 0 .09"><freejoint/><geom name="box" type="box" size=".1 .2 .1"/></body>
    <body name="hand" mocap="true" pos="1 0 1"/>
    <body name="held" pos="1 0 1"><freejoint/><geom size=".1"/></body>
  </worldbody>
  <tendon><fixed armature=".05"><joint joint="l" coef="1"/><joint joint="r" coef="1"/></fixed>
  </tendon>
  <equality><weld body1="hand" body2="held"/></equality>
  <actuator><damper joint="damped" kv="1.5" ctrlrange="0 1"/>
    <muscle joint="muscular" lengthrange="-1 1" force="50"/>
    <position joint="servoed" kp="100" kv="10" forcerange="-5 5"/></actuator>
  <sensor><contact geom1="floor" geom2="box" data="found"/></sensor>
</mujoco>"""

PLAIN = f"""
<mujoco><option tolerance="0"/>
  <worldbody><geom name="floor" type="plane" size="1 1 1"/>{arm("l", 1)}{arm("r", 2)}
    <body name="ball" pos="0 0 .09"><freejoint/><geom name="ball" size=".1"/></body>
  </worldbody>
  <tendon><fixed name="both"><joint joint="l" coef="1"/></fixed></tendon>
  <actuator><motor joint="r" gear="2"/><motor tendon="both"/></actuator>
</mujoco>"""
# Each is zero in that model, for which the compiler leaves its feature out.
SWITCHED_ON = """dof_frictionloss tendon_frictionloss dof_dampingpoly jnt_stiffnesspoly
    body_gravcomp tendon_stiffnesspoly tendon_dampingpoly tendon_armature actuator_armature
    actuator_damping actuator_dampingpoly geom_adhesion""".split()


def assert_alike(model, ours, theirs, bound=1e-11):
    assert against_c.above(against_c.differences(model, ours, theirs), bound) == {}


def test_what_implicitfast_tendons_margins_and_welds_hide_matches_c(float64):
    model = mujoco.MjModel.from_xml_string(PITFALLS)
    states = list(random_states(model, 0, 24))
    assert_alike(model, *(against_c.step(model, states, x) for x in ("numpy", "mujoco")))


@pytest.mark.parametrize("backend", ["numpy", "mujoco"])
def test_a_field_that_was_compiled_as_zero_acts_once_it_is_written(backend, float64):
    model, spec = mujoco.MjModel.from_xml_string(PLAIN), mujoco.MjSpec.from_string(PLAIN)
    for joint in spec.joints:
        joint.frictionloss, joint.damping, joint.stiffness = 0.3, [0, 0.3, 0.3], [0, 0.3, 0.3]
    for tendon in spec.tendons:
        tendon.frictionloss = tendon.armature = 0.3
        tendon.damping = tendon.stiffness = [0, 0.3, 0.3]
    for actuator in spec.actuators:
        actuator.armature, actuator.damping = 0.3, [0.3] * 3
    spec.body("ball").gravcomp = spec.geom("ball").adhesion = 0.3
    wanted = spec.compile()
    names = [*SWITCHED_ON, *constants.stale(model, SWITCHED_ON)]
    states = list(random_states(model, 0, 24))
    ours = against_c.step(model, states, backend, {x: getattr(wanted, x) for x in names})
    assert_alike(model, ours, against_c.step(wanted, states, "mujoco"))


@pytest.mark.parametrize(
    ("options", "name"),
    [({}, x) for x in ("geom_surfacevel", "wrap_capstan", "actuator_delay", "jnt_springyield")]
    + [({"tuned": False}, x) for x in ("dof_dampingpoly", "actuator_armature", "geom_adhesion")]
    + [({"backend": "mujoco"}, x) for x in ("actuator_delay", "jnt_springyield")],
)
def test_a_write_that_would_do_nothing_raises(options, name):
    physics = at_rest(compiled_task(mjxctrl.Env(XmlTask(PLAIN), **options)).backend)
    with pytest.raises(ValueError, match=f"{name} is .*(lacks|compiles the feature out)"):
        getattr(physics.named.model, name).at[0].set(1.0)


@pytest.mark.parametrize(
    "write",
    [
        "model.body_mass[1] = 2",
        "model.body_mass = 2",
        "model.opt.timestep = 1",
        "model.opt.gravity[2] = 0",
        "model.geom('ball').size[0] = 1",
        "model.geom('ball').size = 1",
    ],
)
def test_a_write_to_the_compiled_model_raises(write):
    model = at_rest(compiled_task(mjxctrl.Env(XmlTask(PLAIN))).backend).mj_model
    with pytest.raises(ValueError, match="read-only"):
        exec(write, {"model": model})
    mujoco.mj_step(model, mujoco.MjData(model))
    exec(write, {"model": copy.copy(model)})


def test_a_pair_that_is_declared_twice_makes_two_contacts(float64):
    twice = '<pair geom1="floor" geom2="ball"/><pair geom1="ball" geom2="floor" condim="1"/>'
    xml = PLAIN.replace("<tendon>", f"<contact>{twice}</contact><tendon>")
    model = mujoco.MjModel.from_xml_string(xml)
    states = [mujoco.MjData(model)]
    ours, theirs = (against_c.step(model, states, x) for x in ("numpy", "mujoco"))
    assert ours["most_contacts"] == 2
    assert_alike(model, ours, theirs)


def test_every_field_of_this_mujoco_is_known_and_another_is_refused():
    model = mujoco.MjModel.from_xml_string(PLAIN)

    class Newer:
        """Every array is in use, and there is one more."""

        opt = model.opt

    for name in [*conversion.array_fields(model), "geom_magnetism"]:
        setattr(Newer, name, np.ones(1))
    assert list(known_fields.unknown_fields(Newer)) == ["geom_magnetism"]


def test_a_refusal_lists_every_cause_with_its_edit():
    xml = PLAIN.replace('tolerance="0"', 'integrator="discrete" solmix="series"')
    xml = xml.replace("<geom size", '<geom surfacevel="1 0 0 0 0 0" size')
    with pytest.raises(ValueError, match="cannot simulate") as caught:
        mjxctrl.Env(XmlTask(xml))
    assert str(caught.value).splitlines() == [
        'The model has the discrete integrator. Use "implicitfast".',
        "Geom 1 has a surface velocity, as does 2. Remove its surfacevel.",
        'The model has solmix="series". Use "average".',
        'This backend cannot simulate that. Edit the model, or use backend="mujoco".',
    ]


def test_varying_where_a_mocap_or_a_free_body_is_moves_it():
    vary = {("body_pos", name, 0): Uniform(2, 3) for name in ("hand", "held")}
    env = mjxctrl.Env(XmlTask(PITFALLS), backend="mujoco", vary=vary)
    named = env.reset(KEY)[0].physics.named
    for name in ("hand", "held"):
        assert named.data.xpos[name, "x"] == named.model.body_pos[name, "x"] > 2
    assert named.model.qpos0[-7] == named.data.xpos["held", "x"]


@pytest.mark.parametrize("joint", ["<freejoint/>", '<joint type="slide"/>'])
def test_a_simple_bodys_centre_of_mass_can_move_on_mujoco(joint, float64):
    xml = PLAIN.replace("<freejoint/>", joint).replace('pos="0 0 .09"', 'pos="0 0 1"')

    class Lopsided(XmlTask):
        def initialize(self, physics, key):
            return physics.named.model.body_ipos.at["ball", 0].set(0.05).set_const()

    env = mjxctrl.Env(Lopsided(xml), backend="mujoco")
    state = env.reset(KEY)[0]
    spec = mujoco.MjSpec.from_string(xml)
    ball, compiled = spec.body("ball"), state.physics.mj_model.body("ball")
    ball.explicitinertial, ball.ipos, ball.iquat = True, (0.05, 0, 0), (1, 0, 0, 0)
    ball.mass, ball.inertia = compiled.mass[0], compiled.inertia
    mujoco.mj_forward(model := spec.compile(), data := mujoco.MjData(model))
    np.testing.assert_allclose(state.physics.data.qacc, data.qacc, atol=1e-9)
    np.testing.assert_allclose(env.to_mujoco(state)[1].qacc_smooth, data.qacc_smooth, atol=1e-9)


@pytest.mark.sweep
def test_set_const_moves_the_anchors_of_welds_and_counts_rotors_as_c_does(float64):
    xml = PITFALLS.replace("<position", '<position armature=".2" gear="2"')
    xml = xml.replace(
        "</equality>", '<connect body1="held" body2="hand" anchor=".1 .2 0"/></equality>'
    )
    model = mujoco.MjModel.from_xml_string(xml)
    moved = copy.copy(model)
    moved.body("hand").pos, moved.body("hand").quat = (2, 1, 0), (0.6, 0, 0.8, 0)
    mujoco.mj_setConst(moved, mujoco.MjData(moved))
    written = {x: jnp.asarray(getattr(moved, x)) for x in ("body_pos", "body_quat")}
    ours = make_backend("mjx", model).constants({}, written, constants.stale(model, written))
    assert "eq_data" in ours
    for name, values in ours.items():
        np.testing.assert_allclose(values, getattr(moved, name), atol=1e-9, err_msg=name)


def test_rays_meet_meshes_where_they_do_in_c(float64):
    sites = [f'<site name="{i}" pos=".{i} 0 .6" zaxis="-.{i} .1 -1"/>' for i in range(5)]
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco><option><flag contact="disable"/></option>
      <asset>{test_colliders.MESHES}<mesh name="ring" builtin="supertorus" params="8 .3 1 1"
        scale=".2 .2 .2"/></asset>
      <worldbody>{"".join(sites)}<body><freejoint/><geom type="mesh" mesh="ring"/>
        <geom type="mesh" mesh="pebble" pos=".1 0 -.2"/></body></worldbody>
      <sensor>{"".join(f'<rangefinder site="{i}"/>' for i in range(5))}</sensor>
    </mujoco>""")
    states = list(random_states(model, 0, 24))
    ours, theirs = (against_c.step(model, states, x, extra_fields=()) for x in ("numpy", "mujoco"))
    assert 0.3 < np.mean(theirs["sensordata"] > 0) < 0.95
    assert_alike(model, ours, theirs)


@dataclasses.dataclass(frozen=True)
class Heap(XmlTask):
    xml: str = f"""<mujoco><worldbody><geom type="plane" size="1 1 1"/><body pos="0 0 .09">
      <joint type="slide"/>{'<geom size=".1"/>' * 20}</body></worldbody></mujoco>"""


def test_an_overflow_warns_and_names_enough_slots():
    env = mjxctrl.adapters.to_dm_env(mjxctrl.Env(Heap(), contact_slots=3))
    with pytest.warns(RuntimeWarning, match="20 contacts at once, and 3 slots.*contact_slots=25"):
        env.reset()


def test_the_default_slots_let_every_geom_lie_on_the_floor():
    boxes = '<body pos="0 0 .09"><freejoint/><geom type="box" size=".1 .1 .1"/>'
    boxes += "".join(f'<geom type="box" size=".1 .1 .1" pos="{i} 0 0"/>' for i in range(1, 6))
    xml = f'<mujoco><worldbody><geom type="plane" size="9 9 1"/>{boxes}</body></worldbody></mujoco>'
    physics = at_rest(compiled_task(mjxctrl.Env(XmlTask(xml))).backend)
    count, status = in_numpy(lambda x: (x.count_contacts(), x.forward().status))(physics)
    assert (count, status) == (24, 0)


def test_a_tendon_passes_through_a_geom_only_while_its_side_site_is_inside(float64):
    model = mujoco.MjModel.from_xml_string("""
    <mujoco><default><geom contype="0" size=".1"/><joint type="slide"/></default><worldbody>
      <site name="a" pos="-1 0 .3"/><site name="b" pos="0 .1 .4"/>
      <geom name="left" pos="-.5 0 0"/>
      <body pos="-.5 0 0"><joint/><geom/><site name="left"/></body>
      <body pos=".5 0 -.3"><joint/><geom/><site name="right"/></body>
      <body pos=".5 0 0"><joint/><geom name="right"/><site name="sensor"/></body>
      <body pos="1 0 .3"><joint/><geom/><site name="c"/></body>
    </worldbody><tendon><spatial stiffness="50" springlength="1">
      <site site="a"/><geom geom="left" sidesite="left"/><site site="b"/>
      <geom geom="right" sidesite="right"/><site site="c"/>
    </spatial></tendon><sensor><force site="sensor"/></sensor></mujoco>""")
    states = [mujoco.MjData(model) for _ in range(4)]
    for data, heights in zip(states, [(0, 0), (0, 0.3), (-0.3, 0), (0.3, 0.3)], strict=True):
        data.qpos[:2] = heights
    ours, theirs = (against_c.step(model, states, x) for x in ("numpy", "mujoco"))
    assert len(np.unique(theirs["ten_length"].round(3))) == 4
    assert against_c.above(against_c.differences(model, ours, theirs), 1e-6) == {}
