import jax
import numpy as np
import pytest
from dm_control import mjcf as pymjcf

from mjxctrl import mjcf, suite
from tests.composer.scenes import at_rest
from tests.support import stack

ARM = """
<mujoco model="arm"><worldbody><body name="upper" pos="0 0 1">
  <joint name="shoulder" type="ball" damping="2"/><geom size="0.1"/><site name="tip" pos="1 0 0"/>
  <body name="lower" pos="1 0 0"><joint name="elbow" range="0 90" damping="3"/><geom size="0.2"/>
  <camera name="eye" pos="0 1 0"/></body>
</body></worldbody>
<tendon><fixed name="cord" stiffness="4"><joint joint="elbow" coef="2"/></fixed></tendon>
<actuator><general name="muscle" joint="elbow" dyntype="integrator" gear="5"/></actuator>
<sensor><framepos name="where" objtype="site" objname="tip"/><jointpos joint="elbow"/></sensor>
</mujoco>
"""
READ = {
    "body": "xpos xmat pos mass cvel xfrc_applied",
    "joint": "qpos qvel damping range axis xanchor qacc",
    "geom": "xpos size rgba friction",
    "site": "xpos xmat",
    "camera": "pos fovy",
    "tendon": "length stiffness",
    "actuator": "ctrl act gear force",
    "sensor": "sensordata",
}


def two_arms():
    scene, arms = mjcf.Model(), [mjcf.from_string(ARM) for _ in range(2)]
    for i, arm in enumerate(arms):
        scene.attach(arm).pos = (0, i, 0)
    return scene, arms[1]


def test_both_physics_read_and_write_as_pymjcf_does():
    their_scene, their_arms = pymjcf.RootElement(), [pymjcf.from_xml_string(ARM) for _ in range(2)]
    for i, arm in enumerate(their_arms):
        their_scene.attach(arm).pos = (0, i, 0)
    theirs, (scene, arm) = pymjcf.Physics.from_mjcf_model(their_scene), two_arms()
    mutable, qpos = suite.Physics.from_mjcf_model(scene), [0, 0.6, 0.8, 0, 0.3]
    for physics, model in ((theirs, their_arms[1]), (mutable, arm)):
        physics.bind(model.find_all("joint")).qpos = qpos
        physics.bind(model.find_all("geom")).rgba[:, 0] = 0.25
        physics.bind(model.find("site", "tip")).pos += (0, 0, 1)
    pure = at_rest(scene).bind(arm.find_all("joint")).set(qpos=qpos)
    pure = pure.bind(arm.find_all("geom")).set(rgba=(0.25, 0.5, 0.5, 1))
    pure = pure.bind(arm.find("site", "tip")).set(pos=(1, 0, 1)).forward()
    for kind, fields in READ.items():
        for part, field in ((x, y) for x in (slice(None), -1) for y in fields.split()):
            expected = getattr(theirs.bind(their_arms[1].find_all(kind)[part]), field)
            for physics in (pure, mutable):
                ours = getattr(physics.bind(arm.find_all(kind)[part]), field)
                np.testing.assert_allclose(
                    np.squeeze(ours), np.squeeze(expected), 1e-5, 1e-5, err_msg=f"{kind} {field}"
                )


def test_a_write_to_a_slice_of_a_list_is_not_lost():
    scene, arm = two_arms()
    physics = suite.Physics.from_mjcf_model(scene)
    physics.bind(arm.find_all("body")).pos[1][2] = 7
    part = physics.bind(arm.find_all("joint")).qvel[1:]
    part += 2
    (physics.bind(arm.find_all("joint")).qvel * 2)[:] = 9  # A new array.
    assert physics.bind(arm.find("body", "lower")).xpos[2] == 8
    assert physics.data.qvel.tolist() == [0, 0, 0, 0, 0, 2, 2, 2]


def test_a_batch_is_bound_after_its_axes_and_an_empty_list_is_empty():
    scene, arm = two_arms()
    batch, elbow = stack([at_rest(scene)] * 3), arm.find("joint", "elbow")
    batch = jax.jit(lambda x: x.bind(elbow).set(qpos=np.arange(3.0)[:, None]))(batch)
    assert batch.data.qpos[:, -1].tolist() == [0, 1, 2]
    assert batch.bind([]).qpos.shape == (3, 0)


@pytest.mark.parametrize("make", [at_rest, suite.Physics.from_mjcf_model])
def test_misuse_is_explained(make):
    scene, arm = two_arms()
    physics, body = make(scene), arm.find("body", "upper")

    def write(**values):
        bound = physics.bind(body)
        return bound.set(**values) if make is at_rest else setattr(bound, *values.popitem())

    for misuse, message in [
        (lambda: physics.bind(body).xpso, "Did you mean 'xpos'"),
        (lambda: physics.bind(body).mocap_pos, "'arm_1/upper' has no mocap_pos"),
        (lambda: physics.bind([body, arm.find("site", "tip")]), "a body and a site"),
        (lambda: physics.bind("upper"), "model.find"),
        (lambda: physics.bind(mjcf.from_string(ARM).find("body", "upper")), "not in this"),
        (lambda: write(xpos=0), "would be lost"),
        (lambda: write(pos=(1, 2)), r"shape \(3,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            misuse()
    with pytest.raises(TypeError, match=r"set\(mass=value\)"):
        at_rest(scene).bind(body).mass = 1
