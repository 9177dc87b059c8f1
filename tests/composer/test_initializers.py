import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxctrl
from mjxctrl import Status, rotations
from mjxctrl.initializers import inverse_kinematics, place_props, random_joints, resample, settle
from mjxctrl.variations import Sequence, Uniform, UniformQuaternion
from tests.composer.scenes import CART, FLOOR, KEY, at_rest, entity, prop
from tests.support import quick_only

KEYS = jax.random.split(KEY, 32)
backends = pytest.mark.parametrize("backend", quick_only(["mujoco", "mjx", "kernel"], ["mujoco"]))
ARM = """
<mujoco><default><geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/></default><worldbody>
  <body><joint name="lift" type="slide" range="0 0.5"/><joint name="hip" type="ball" range="0 80"/><geom/>
  <body pos="0.3 0 0"><joint name="knee" axis="0 1 0" range="10 150"/><geom/>
  <body pos="0.3 0 0"><joint name="wrist" type="ball"/><geom/><site name="tip" pos="0.3 0 0"/>
  </body></body></body><body pos="5 0 0"><joint name="other"/><geom/></body>
</worldbody></mujoco>
"""  # noqa: E501


def batch(function):
    return jax.jit(jax.vmap(function))(KEYS)


def props(count, geom='size="0.1"'):
    arena, made = entity(FLOOR), [prop(geom=geom) for _ in range(count)]
    for one in made:
        arena.attach(one, freejoint=True)
    return arena, made


@backends
def test_props_are_placed_clear_of_each_other_and_of_the_floor(backend):
    arena, balls = props(3)
    physics, crowded = at_rest(arena, backend), Uniform((-0.5, -0.1, 0), (0.5, 0.1, 0.2))
    placed = batch(lambda key: place_props(physics, key, balls, crowded, UniformQuaternion()))
    places = np.stack([ball.get_pose(placed)[0] for ball in balls])
    assert not placed.status.any()
    assert places[..., 2].min() > 0.1
    assert np.linalg.norm(places - np.roll(places, 1, 0), axis=-1).min() > 0.2


def test_a_prop_may_go_where_a_later_one_still_is_but_not_where_an_earlier_one_went():
    arena, balls = props(2)
    physics, up = at_rest(arena), (0, 0, 1)
    physics = balls[1].set_pose(physics, up)

    def status(position):
        return jax.jit(lambda: place_props(physics, KEY, balls, position, tries=2).status)()

    assert status(Sequence([up, (0, 0, 2)])) == 0
    assert status(up) == Status.SAMPLING_EXHAUSTED


@backends
def test_props_settle_while_the_rest_and_the_clock_stand_still(backend):
    arena, (box,) = props(1, 'type="box" size="0.1 0.1 0.1"')
    cart = entity(CART.replace('axis="1 0 0"', 'axis="0 0 1"'))
    arena.attach(cart).pos = (3, 0, 0)
    physics = at_rest(arena, backend)

    def drop(key, **limits):
        above = place_props(physics, key, [box], Uniform(0.2, 0.3), UniformQuaternion())
        return settle(above, [box], **limits)

    settled = batch(lambda key: drop(key, max_time=5))
    assert not settled.status.any()
    np.testing.assert_allclose(box.get_pose(settled)[0][:, 2], 0.1, atol=1e-3)
    assert not settled.bind(cart.joints).qpos.any()
    assert not settled.data.time.any()
    if backend == "mujoco":
        assert (batch(lambda key: drop(key, max_time=0.05)).status == Status.NOT_SETTLED).all()


@backends
def test_inverse_kinematics_reaches_any_reachable_pose_within_the_limits(backend):
    physics, joints = at_rest(entity(ARM), backend), ["lift", "hip", "knee", "wrist"]

    def reach(key):
        goal_key, key = jax.random.split(key)
        goal = random_joints(physics, goal_key, joints).kinematics().data
        pose = goal.site_xpos[0], rotations.from_matrix(goal.site_xmat[0])

        def attempt(physics, key):
            return inverse_kinematics(random_joints(physics, key, joints), "tip", *pose)

        return goal, resample(physics, key, attempt, lambda _: jnp.array(True), tries=10)

    goals, reached = batch(reach)
    assert not reached.status.any()
    np.testing.assert_allclose(reached.data.site_xpos, goals.site_xpos, atol=1e-4)
    np.testing.assert_allclose(reached.data.site_xmat, goals.site_xmat, atol=1e-4)
    qpos = reached.named.data.qpos
    assert 0 <= qpos["lift"].min() < qpos["lift"].max() <= 0.5
    assert (
        10 - 1e-4 <= np.degrees(qpos["knee"].min()) < np.degrees(qpos["knee"].max()) <= 150 + 1e-4
    )
    assert np.degrees(np.linalg.norm(rotations.to_vector(qpos["hip"]), axis=1)).max() <= 80 + 1e-3
    assert not qpos["other"].any()


def test_inverse_kinematics_flags_a_target_out_of_reach_and_refuses_nonsense():
    physics = at_rest(entity(ARM))
    solve = jax.jit(jax.vmap(lambda x: inverse_kinematics(physics, "tip", x, joints="lift").status))
    near = physics.named.data.qpos.at["lift"].set(0.2).kinematics().data.site_xpos[0]
    assert solve(jnp.array([near, near + 1, near * np.nan])).tolist() == [
        0,
        *[Status.IK_FAILED] * 2,
    ]
    for arguments, message in [
        ({}, "a position, a quaternion, or both"),
        ({"position": (1, 2)}, "3 numbers"),
        ({"position": near, "joints": ["other"]}, "'other' is free, or does not move"),
    ]:
        with pytest.raises(ValueError, match=message):
            mjxctrl.initializers.inverse_kinematics(physics, "tip", **arguments)
