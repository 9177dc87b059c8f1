import numpy as np
import pytest

from mjxctrl import mjcf
from mjxctrl.errors import UsageError
from tests.mjcf.support import BALL, JOINT, leg, names

REST = np.deg2rad(10)  # The hip's reference angle.


def posed_leg():
    model = leg()
    model.add_key(name="bent", time=2, qpos=[0.5], qvel=[3], ctrl=[0.25])
    return model


def test_each_keyframe_sets_its_own_model():
    arena, creature, limb = mjcf.Model(), mjcf.Model("creature"), posed_leg()
    creature.attach(limb).add_joint()
    neck = creature.worldbody.add_body()
    neck.add_joint(name="neck")
    neck.add_geom(size=[1, 0, 0])
    creature.attach(limb)
    creature.add_actuator(trntype=JOINT, target="neck")
    creature.add_key(name="nod", qpos=[7], ctrl=[8])
    creature.add_key(name="all", qpos=[1, 2, 3, 4])
    arena.attach(creature, freejoint=True).pos = [0, 0, 1]

    compiled = arena.compile()
    keys = ["nod", "all", "leg/bent", "leg_1/bent"]
    assert names(compiled, "key") == [f"creature/{key}" for key in keys]
    np.testing.assert_array_equal(compiled.key_qpos[:, :7], [[0, 0, 1, 1, 0, 0, 0]] * 4)
    np.testing.assert_allclose(
        compiled.key_qpos[:, 7:],
        [[0, REST, 7, REST], [1, 2, 3, 4], [0, 0.5, 0, REST], [0, REST, 0, 0.5]],
    )
    np.testing.assert_array_equal(compiled.key_qvel[3], [0] * 9 + [3])
    np.testing.assert_array_equal(
        compiled.key_ctrl, [[8, 0, 0], [0, 0, 0], [0, 0.25, 0], [0, 0, 0.25]]
    )
    np.testing.assert_array_equal(compiled.key_time, [0, 0, 2, 2])


def test_a_free_bodys_keyframe_moves_with_the_attachment():
    arena = mjcf.Model()
    body = arena.attach(mjcf.from_string(BALL))
    body.pos, body.quat = [0, 0, 1], [1, 0, 0, 1]
    key = arena.compile().key("ball/thrown")
    np.testing.assert_allclose(key.qpos, [0, 2, 1, 0.5**0.5, 0, 0, 0.5**0.5], atol=1e-15)
    np.testing.assert_allclose(key.qvel, [0, 1, 0, 0, 0, 5], atol=1e-15)


def test_mocap_and_activations():
    xml = """<mujoco model="m">
      <worldbody>
        <body mocap="true"/><body><joint name="j"/><geom size="1"/></body>
      </worldbody>
      <actuator><motor joint="j"/><general joint="j" dyntype="integrator"/></actuator>
      <keyframe><key name="k" act="4" mpos="1 2 3"/></keyframe>
    </mujoco>"""
    arena = mjcf.from_string(xml)
    arena.attach(mjcf.from_string(xml)).pos = [10, 0, 0]
    compiled = arena.compile()
    np.testing.assert_array_equal(compiled.key_act, [[4, 0], [0, 4]])
    np.testing.assert_array_equal(compiled.key_mpos, [[1, 2, 3, 10, 0, 0], [0, 0, 0, 11, 2, 3]])


def test_keyframes_survive_detaching():
    model, other = posed_leg(), leg()
    model.attach(other, "tip").add_joint()
    model.attach(leg(), freejoint=True)
    model.detach(other)
    np.testing.assert_allclose(model.compile().key("bent").qpos, [0.5, 0, 0, 0, 1, 0, 0, 0, REST])


def test_keyframes_that_mujoco_has_not_assembled_yet():
    outer = """<mujoco model="outer">
      <asset><model name="ball" file="ball.xml"/></asset>
      <worldbody><frame><attach model="ball" body="ball" prefix="a-"/></frame></worldbody>
    </mujoco>"""
    arena = mjcf.Model()
    arena.attach(mjcf.from_string(outer, {"ball.xml": BALL}))
    np.testing.assert_array_equal(arena.compile().key("outer/a-thrown").qpos, [2, 0, 0, 1, 0, 0, 0])

    model = posed_leg()
    model.delete(model.worldbody.add_body())
    model.attach(leg(), freejoint=True)
    np.testing.assert_allclose(model.compile().key("bent").qpos, [0.5, 0, 0, 0, 1, 0, 0, 0, REST])


def test_a_keyframe_of_the_wrong_length():
    model = leg()
    model.attach(leg(), freejoint=True)
    model.add_key(name="odd", qpos=[1, 2])
    with pytest.raises(UsageError, match=r"'odd'.*2 numbers in qpos. Give 1 .* or 9"):
        model.compile()
