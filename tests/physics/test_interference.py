"""A press fit against C's: pegs a few micrometres too wide for their sockets, in float32."""

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.fields import Between
from mjxctrl.physics.physics import at_rest
from tests.physics.test_colliders import in_lanes
from tests.physics.test_pipeline import NOSLIP
from tests.support import XmlTask

PEGS = "".join(f'<geom type="cylinder" size=".005 .003" pos="{x} 0 0"/>' for x in (-0.01, 0.01))
SOCKET = """<geom type="cylinder" size=".005 .008" pos="0 0 .004"/>""" + "".join(
    f'<geom type="box" size=".001 .001 .008" pos="{x} {y} .004"/>'
    for x, y in [(-0.016, 0), (0.016, 0), (0.01, 0.006), (0.01, -0.006)]
)
POSE = 'pos="0.4 -0.3 0.2" euler="0 0 25"'
XML = f"""<mujoco><option {NOSLIP}><flag nativeccd="disable" multiccd="disable"/></option>
  <default><geom margin="5e-5" friction="0.4" solref="0.01 1" solimp="0.99 0.999"/></default>
  <worldbody><body {POSE}>{PEGS}</body><body {POSE}><freejoint/>{SOCKET}</body></worldbody>
</mujoco>"""


def jostled(model, spread):
    rng, poses = np.random.default_rng(0), []
    for _ in range(128):
        poses.append(data := mujoco.MjData(model))
        data.qpos[:] += spread * rng.normal(size=7) * [1, 1, 1, 20, 20, 20, 20]
        mujoco.mj_forward(model, data)
    return poses


def test_float32_resolves_the_fit():
    """The search stops within `ccd_tolerance`, so rounding may move a depth by that much."""
    model = mujoco.MjModel.from_xml_string(XML)
    poses, detect = jostled(model, 1e-5), Detector(model, None)
    found = jax.jit(lambda x: detect.collision(Model.of(model, {}, None), x))(in_lanes(poses))
    assert (found.found == 6).all()
    dist = np.stack([x.contact.dist for x in poses], -1)
    normal = np.stack([x.contact.frame[:, :3] for x in poses], -1)
    assert np.abs(found.dist[:6] - dist).max() < model.opt.ccd_tolerance
    assert np.quantile(np.abs(found.frame[:6, 0] - normal).max(1), 0.99) < 1e-3


@pytest.mark.sweep
def test_queries_find_cs_contacts():
    model = mujoco.MjModel.from_xml_string(XML)
    poses, groups = jostled(model, 2e-4), [Between((0, 1), (x,)) for x in range(3, 7)]
    detect, m = Detector(model, None, groups), Model.of(model, {}, None)
    ask = jax.jit(lambda x: (detect.touching(m, x), detect.count(m, x, 99)))
    touching, count = ask(in_lanes(poses))
    expected = np.array([[x in data.contact.geom for data in poses] for x in range(3, 7)])
    assert 0.1 < expected.mean() < 0.9
    np.testing.assert_array_equal(touching, expected)
    np.testing.assert_array_equal(count, expected.sum(0))


@pytest.mark.sweep
def test_the_fit_gives_way_at_cs_force():
    def holds(env, force):
        physics = at_rest(compiled_task(env).backend).named.data.xfrc_applied.at[2, 2].set(force)
        return physics.step(40).data.qpos[2] < 0.205

    forces = np.geomspace(0.3, 3, 128)
    ours, theirs = (
        jax.jit(jax.vmap(lambda force, env=env: holds(env, force)))(forces).sum()
        for env in (mjxctrl.Env(XmlTask(XML), backend=x) for x in ("mjx", "mujoco"))
    )
    assert 0 < theirs < len(forces)
    assert abs(ours - theirs) <= 1
