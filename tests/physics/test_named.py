import jax
import numpy as np
import pytest

import mjxctrl
from tests.parity import oracle


@pytest.fixture(scope="module")
def pair():
    """Our physics and dm_control's, at the same moment."""
    theirs = oracle.load("humanoid/run")
    theirs.reset()
    state, _ = mjxctrl.load("humanoid/run", backend="mujoco").from_mujoco(
        theirs.physics.model, theirs.physics.data
    )
    return state.physics, theirs.physics


@pytest.mark.parametrize(
    ("struct", "field", "key"),
    [
        ("data", "xpos", "torso"),
        ("data", "xpos", ("torso", "z")),
        ("data", "xpos", (["head", "torso"], "z")),
        ("data", "xpos", (np.array([["head"], ["torso"]]), ["x", "z"])),
        ("data", "xmat", (slice(1, None), ["zx", "zz"])),
        ("data", "xquat", ("head", "qw")),
        ("data", "qpos", "root"),
        ("data", "qpos", "right_knee"),
        ("data", "qvel", ["right_knee", "root"]),
        ("data", "sensordata", ["torso_accel", "head_touch"]),
        ("data", "ctrl", "left_knee"),
        ("data", "geom_xpos", 3),
        ("model", "geom_size", ("head", 0)),
        ("model", "dof_damping", "root"),
        ("model", "mat_rgba", ("self", "g")),
        ("model", "jnt_limited", ["root", "left_knee"]),
    ],
)
def test_reads_are_dm_controls(pair, struct, field, key):
    ours, theirs = (getattr(getattr(physics.named, struct), field)[key] for physics in pair)
    assert ours.shape == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_writes_are_functional_and_forward_follows_them(pair):
    physics = pair[0]
    raised = physics.named.data.qpos.at[2].add(1.0).named.data.qpos.at["right_knee"].set(-0.5)
    assert raised.named.data.qpos["right_knee"] == -0.5 != physics.named.data.qpos["right_knee"]
    heights = [x.named.data.xpos["torso", "z"] for x in (physics, raised, raised.forward())]
    np.testing.assert_allclose(heights, [1.5, 1.5, 2.5])


def test_a_write_after_a_free_joint_lands_on_its_own_dof(pair):
    physics = pair[0].named.data.qfrc_applied.at["abdomen_z"].set(1.0)
    assert np.flatnonzero(physics.data.qfrc_applied).tolist() == [6]


def test_model_writes_reach_the_mjx_model_and_the_constants_that_follow(pair):
    physics = pair[0].named.model.body_mass.at["head"].multiply(2.0)
    physics = physics.named.model.geom_size.at["head", 0].set(0.5)
    assert physics.model.body_mass[2] == 2 * pair[0].model.body_mass[2]
    np.testing.assert_allclose(
        physics.model.body_subtreemass[0], physics.model.body_mass.sum(), 1e-6
    )
    assert physics.named.model.geom_rbound["head"] == 0.5


def test_a_batch_is_read_and_written_after_its_batch_axes(pair):
    batch = jax.tree.map(lambda x: np.stack([x, x]), pair[0])
    batch = batch.named.data.qpos.at[2].set([3.0, 4.0]).kinematics()
    np.testing.assert_array_equal(batch.named.data.xpos["torso", "z"], [3, 4])
    assert batch.named.model.geom_size["head"].shape == (2, 3)


def test_prints_as_a_table(pair):
    lines = str(pair[0].named.data.xpos).splitlines()
    assert lines[0].split() == ["xpos", "x", "y", "z"]
    assert lines[2].split() == ["1", "torso", "0", "0", "1.5"]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda named: named.data.xpos["tors"], "Unknown body 'tors'. Did you mean 'torso'"),
        (lambda named: named.data.qpos[["root", "knee"]], "Unknown joint 'knee'"),
        (lambda named: named.data.xpos["torso", "w"], "Choose from 'x', 'y', 'z'"),
        (lambda named: named.data.xpos[99], "Bad index for xpos"),
        (lambda named: named.data.qpso, "Did you mean 'qpos'"),
        (lambda named: named.model.body_mas, "Did you mean 'body_mass'"),
        (lambda named: named.data.cfrc_int, "does not compute cfrc_int"),
        (lambda named: named.data.xpos.at["torso"].set(0.0), "a write would be lost"),
        (lambda named: named.model.geom_type.at["head"].set(3), "cannot change between episodes"),
    ],
)
def test_misuse_is_explained(pair, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(pair[0].named)


def test_assignment_points_to_at(pair):
    with pytest.raises(TypeError, match=r"qpos.at\['root'\].set"):
        pair[0].named.data.qpos["root"] = 0
