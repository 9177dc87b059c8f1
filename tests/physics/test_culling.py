"""The broad phase against C's, in a crowd of trees and fixed boxes."""

import jax
import mujoco
import numpy as np
import pytest

from mjxctrl.physics.engine.collision import bounding_volumes
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.fields import Between
from tests.physics.test_colliders import SHAPES, in_lanes


def crowd():
    """Trees of unequal sizes, with margins, filters, a declared pair and contacts of their own."""
    rng = np.random.default_rng(0)

    def geom(shape, spread):
        x, y, z, *turn = rng.uniform(-1, 1, 6) * [spread, spread, spread, 90, 90, 90]
        return f"""<geom {shape} pos="{x} {y} {z}" euler="{" ".join(map(str, turn))}"
          margin="{rng.choice([0, 0.02, -0.01])}" conaffinity="{rng.choice([0, 1, 1])}"/>"""

    def body(count, inside=""):
        geoms = "".join(geom(SHAPES[rng.choice(["sphere", "capsule"])], 0.2) for _ in range(count))
        return f'<body><joint type="{"free" if count > 2 else "ball"}"/>{geoms}{inside}</body>'

    boxes = "".join(geom(SHAPES["box"], 1) for _ in range(12))
    trees = "".join(body(count, body(1, body(2))) for count in (3, 4, 5, 3, 6, 3, 4))
    spec = mujoco.MjSpec.from_string(f"""<mujoco><option noslip_iterations="1"/>
      <worldbody>{boxes}{trees}</worldbody></mujoco>""")
    spec.geoms[14].name, spec.geoms[20].name = "a", "b"
    spec.add_pair(geomname1="a", geomname2="b", margin=0.7)
    return spec.compile()


def scattered(model, count=32):
    rng, poses = np.random.default_rng(1), []
    for _ in range(count):
        poses.append(data := mujoco.MjData(model))
        data.qpos[:] = rng.uniform(-1, 1, model.nq)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
    return poses, in_lanes(poses)


def test_culling_by_cluster_keeps_cs_contacts_in_cs_order(float64):
    model = crowd()
    (poses, lanes), detect = scattered(model), Detector(model, 64)
    assert all(group.blocks for group in detect.groups)
    found = jax.jit(lambda x: detect.collision(Model.of(model, {}, None), x))(lanes)
    found, geoms = jax.device_get(found), np.column_stack([detect.pairs.first, detect.pairs.second])
    for i, data in enumerate(poses):
        assert 0 < found.found[i] == data.ncon
        np.testing.assert_array_equal(geoms[found.pair[: data.ncon, i]], data.contact.geom)
        np.testing.assert_allclose(found.pos[: data.ncon, :, i], data.contact.pos, atol=1e-9)


def test_touching_tells_each_pair_of_groups_apart():
    model = crowd()
    groups = [Between((box,), tuple(range(12, model.ngeom))) for box in range(12)]
    (poses, lanes), detect = scattered(model), Detector(model, None, groups)
    found = jax.jit(lambda x: detect.touching(Model.of(model, {}, None), x))(lanes)
    expected = [[box in data.contact.geom for data in poses] for box in range(12)]
    assert 0.1 < np.mean(expected) < 0.9
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("shape", ["sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh"])
def test_a_geoms_box_reaches_as_far_as_the_geom(shape):
    model = mujoco.MjModel.from_xml_string(f"""<mujoco>
      <asset><mesh name="wedge" vertex="0 0 0  1 0 0  0 1 0  1 1 0  0 0 1  0 1 1"/></asset>
      <worldbody><geom type="plane" size="1 1 1" pos="0 0 -5"/>
        <body><freejoint/><geom {SHAPES[shape]}/></body></worldbody></mujoco>""")
    poses, lanes = scattered(model)
    half = bounding_volumes.half_extents(Model.of(model, {}, None), lanes, np.array([1]))[0, 2]
    heights = [mujoco.mj_geomDistance(model, data, 0, 1, 10, None) for data in poses]
    spare = half - (5 + lanes.geom_xpos[1, 2] - heights)
    assert spare.min() > 0
    assert spare.max() < (1 if shape == "mesh" else 2e-4)
