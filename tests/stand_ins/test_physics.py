"""`env.physics` and `env.task`, beside dm_control's."""

import dataclasses
import functools
import inspect

import mujoco
import numpy as np
import pytest
from dm_control import mujoco as dm_mujoco

import mjxctrl
from mjxctrl import adapters, registry, suite, wrappers
from tests.parity import oracle
from tests.slider import SLIDER, slider

ARGUMENTS = {
    "bounded_joint_pos": [(["arm_root", "finger"],), ("thumb",)],
    "joint_vel": [(["arm_root", "finger"],)],
    "body_2d_pose": [("hand",), (["hand", "thumb"],), (["hand", "thumb"], False)],
    "site_distance": [("grasp", "pinch")],
}
FULLEST = {"dog": "fetch", "finger": "turn_hard", "fish": "swim"}
ONE_A_DOMAIN = [f"{x}/{FULLEST.get(x, y[-1])}" for x, y in suite.TASKS_BY_DOMAIN.items()]
SCENE = """
<mujoco model="scene"><worldbody>
  <light pos="0 0 3"/><geom type="plane" size="2 2 .1"/><body name="hand" mocap="true"/>
  <camera name="side" pos="0.3 -2 1" xyaxes="1 0 0 0 1 3" fovy="60"/>
  <body name="ball" pos="0 0 .5"><freejoint name="root"/><geom name="ball" size=".2"/>
    <body><joint/><geom size=".1" pos=".3 0 0"/></body>
  </body>
</worldbody><actuator><velocity joint="root" ctrlrange="-2 3"/><motor joint="root"/></actuator>
<keyframe><key qpos="0 0 2 1 0 0 0 .5"/></keyframe></mujoco>
"""


@pytest.fixture
def both():
    ours, theirs = (x.Physics.from_xml_string(SCENE) for x in (mjxctrl.mujoco, dm_mujoco))
    yield ours, theirs
    theirs.free()  # If the garbage collector came to its OpenGL context first, it could hang.


@functools.cache
def reacher():
    return mjxctrl.load("reacher/hard", backend="mujoco")


@pytest.mark.parametrize("name", [*ONE_A_DOMAIN, "quadruped/escape"])
def test_a_domains_helpers_are_dm_controls(name):
    theirs, rng = oracle.load(name), np.random.default_rng(0)
    theirs.reset()
    for _ in range(30):
        theirs.step(oracle.random_action(theirs, rng))
    domain, task = name.split("/")
    ours = getattr(suite, domain).Physics(theirs.physics.model.ptr)
    mujoco.mj_copyData(ours.data, ours.model, theirs.physics.data.ptr)
    assert callable(getattr(getattr(suite, domain), task))
    helpers = inspect.getmembers(type(theirs.physics), inspect.isfunction)
    own = [x for x, _ in helpers if x in vars(type(theirs.physics)) and not x.startswith("_")]
    lacks = {"fetch": ["rangefinder"], "escape": [x for x in own if "ball" in x or "target" in x]}
    for helper in set(own) - set(lacks.get(task, ())):
        for arguments in ARGUMENTS.get(helper, [()]):
            a, b = (getattr(x, helper)(*arguments) for x in (ours, theirs.physics))
            np.testing.assert_allclose(a, b, atol=1e-12, err_msg=helper, strict=True)


def test_a_domains_function_loads_with_its_helpers():
    env = suite.swimmer.swimmer(n_links=4, time_limit=0.06, environment_kwargs={"n_sub_steps": 30})
    assert env.reset().observation["joints"].tolist() == env.physics.joints().tolist()
    assert env.step(np.zeros(3)).last()


def test_names_ids_and_axes(both):
    def program(physics):
        model, named = physics.model, physics.named
        with model.disable("gravity", mujoco.mjtDisableBit.mjDSBL_CONTACT):
            flags = model.opt.disableflags
        physics.reset(keyframe_id=0)
        mujoco.mj_step(model.ptr, physics.data.ptr, 5)
        fields = named.data.xpos, named.data.qpos, named.data.mocap_pos, named.model.geom_size
        return [
            (model.name, flags, model.opt.disableflags, named.data.xpos.shape),
            (model.name2id("ball", "geom"), model.name2id("ball", mujoco.mjtObj.mjOBJ_BODY)),
            [model.id2name(i, "joint") for i in range(3)],
            [x.axes.row.names for x in fields],
            (named.data.xmat.axes.col.names, named.data.qpos.axes.col),
            named.data.qpos.axes.row.convert_key_item("root"),
            physics.data.object_velocity("ball", "geom").tolist(),
            physics.get_state().tolist(),
        ]

    ours, theirs = both
    assert program(ours) == program(theirs)
    assert mjxctrl.mujoco.action_spec(ours) == dm_mujoco.action_spec(theirs)
    mjxctrl.mujoco.mj_step(ours.model, ours.data)


def test_mujocos_own_bind_still_takes_the_specs_elements():
    spec, physics = mujoco.MjSpec.from_string(SCENE), suite.Physics.from_xml_string(SCENE).copy()
    spec.compile()
    assert physics.data.bind(spec.body("ball")).xpos[2] == 0.5
    assert list(physics.model.bind(spec.geoms[1:]).type) == [mujoco.mjtGeom.mjGEOM_SPHERE.value] * 2
    with pytest.raises(ValueError, match="not the one that was compiled"):
        physics.model.bind(spec.worldbody.add_body())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.model.name2id("bal", "geom"), "geom 'bal'. Did you mean 'ball'"),
        (lambda x: x.model.id2name(0, "gem"), "Did you mean 'geom'"),
        (lambda x: x.model.disable("gravty").__enter__(), "Did you mean 'gravity'"),
        (lambda x: x.data.object_velocity(9, "geom"), "from 0 to 2"),
        (lambda x: x.reset(1), "from 0 to 0"),
        (lambda x: x.render(render_flag_overrides={"shadows": False}), "Did you mean 'shadow'"),
        (lambda x: x.render(depth=True, render_flag_overrides={"fog": True}), "for colour images"),
        (lambda x: mjxctrl.mujoco.TextOverlay(position="top-left"), "Did you mean 'top left'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(suite.Physics.from_xml_string(SCENE))


def test_cameras_flags_and_overlays_draw_dm_controls_images(both):
    def program(module, physics):
        def hide_ball(physics, scene):
            scene.geoms[1].rgba[3] = 0

        movable, side = (
            module.MovableCamera(physics, 60, 80),
            module.Camera(physics, 60, 80, "side"),
        )
        movable.set_pose([0, 0.1, 0.3], 1.5 * movable.get_pose().distance, 30, -20)
        text = module.TextOverlay("a<b", "1", position="bottom right")
        images = [
            side.render(render_flag_overrides={"wireframe": True}).copy(),  # Theirs is a view.
            side.render(),
            movable.render(),
            physics.render(60, 80, scene_callback=hide_ball),
            physics.render(60, 80),
        ]
        return images, [side.matrix, movable.matrix], physics.render(overlays=[text])

    ours, theirs = map(program, (mjxctrl.mujoco, dm_mujoco), both)
    np.testing.assert_array_equal(ours[0], theirs[0])
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)  # A scene's camera is in float32.
    assert len({x.tobytes() for x in ours[0]}) == 5
    np.testing.assert_array_equal(ours[2], theirs[2])
    assert (ours[2] != both[0].render()).any()


def test_a_copy_may_share_the_model_and_a_freed_physics_still_draws():
    physics = suite.Physics.from_xml_string(SCENE)
    sharing, apart, before = physics.copy(share_model=True), physics.copy(), physics.render(8, 8)
    physics.free()
    np.testing.assert_array_equal(physics.render(8, 8), before)
    physics.model.opt.gravity[2] = 0
    for x in (sharing, apart):
        x.step()
    assert (sharing.data.qvel[2] == 0, apart.data.qvel[2] < 0, physics.time()) == (True, True, 0)
    assert apart.model.name2id("ball", "geom") == 1


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_environment_goes_on_in_a_reloaded_model(is_wrapped, tmp_path):
    env = adapters.to_dm_env(wrappers.ActionRepeat(slider(), 1) if is_wrapped else slider())
    env.reset()
    with pytest.raises(ValueError, match="XML"):
        env.physics.reload_from_xml_string("<mujoco")
    assert env.step([1]).observation["z"] == pytest.approx(0.0055)
    (tmp_path / "heavy.xml").write_text(SLIDER.replace('mass="1"', 'mass="2"'))
    env.physics.reload_from_xml_path(tmp_path / "heavy.xml")
    first = env.reset()
    assert first.observation["goal"] == env.physics.named.data.site_xpos["goal", "x"] > 0
    assert env.step([1]).observation["z"] == pytest.approx(0.0055 / 2)
    env.physics.reload_from_xml_string(SCENE)
    with pytest.raises(ValueError, match="has nq = 8, and the task's has 1"):
        env.reset()


def test_a_reloaded_model_may_have_other_lights():
    env = adapters.to_dm_env(slider())
    env.physics.reload_from_xml_string(SLIDER.replace("<site", "<light/><site"))
    assert (env.reset().first(), env.step([1]).mid(), env.physics.model.nlight) == (True, True, 1)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_task_observes_and_rewards_any_physics(is_wrapped):
    env = adapters.to_dm_env(wrappers.FrameStack(reacher(), 2) if is_wrapped else reacher())
    theirs = oracle.load("reacher/hard")
    assert list(env.task.get_observation(env.physics)) == list(theirs.observation_spec())
    env.reset()
    twin, rewards = env.physics.copy(), []
    for x in (0.24, 0.1):
        for physics in (twin, theirs.physics):
            with physics.reset_context():
                physics.named.model.geom_pos["target", :2] = x, 0
                physics.named.model.geom_size["target", 0] = 0.015
                physics.data.qvel = 1, 2
        seen = env.task.get_observation(twin)
        for key, expected in theirs.task.get_observation(theirs.physics).items():
            np.testing.assert_allclose(seen[key], expected, atol=1e-15, strict=True)
        rewards.append(env.task.get_reward(twin))
    assert (rewards, isinstance(rewards[0], float)) == ([1, 0], True)
    env.task.get_reward = lambda physics: physics.time()
    assert env.step([0, 0]).reward == pytest.approx(0.02)


def test_the_tasks_generator_decides_the_next_start(float64):
    def start(env):
        return tuple(env.reset().observation["to_target"])

    env, other = (adapters.to_dm_env(reacher(), seed=x) for x in (1, 5))
    gym = adapters.to_gymnasium(reacher(), flat_observation=False)
    first, saved, second, fifths = start(env), env.task.random.get_state(), start(env), start(other)
    on_gym = [gym.reset(seed=x)[0]["to_target"] for x in (1, None)]
    np.testing.assert_allclose([first, second], on_gym, rtol=1e-5)
    env.task.random.set_state(saved)
    assert start(env) == second
    env.task.random.seed(1)
    assert [start(env), start(env)] == [first, second]
    env.task._random = np.random.RandomState(5)
    assert (start(env), env.random_state) == (fifths, env.task.random)
    starts = []
    for words in ([1, 2], [1, 3], [1, 2]):
        env.task.random.seed(words)
        starts.append(start(env))
    assert starts[0] == starts[2] != starts[1]


def test_the_task_is_still_the_frozen_task():
    task, original = adapters.to_dm_env(reacher()).task, registry.task("reacher/hard")
    assert isinstance(task, suite.reacher.Reach)
    assert (task, hash(task), repr(task)) == (original, hash(original), repr(original))
    assert dataclasses.replace(task, target_size=0.05) == registry.task("reacher/easy")
    assert mjxctrl.Env(task, backend="mujoco").observation_spec() == reacher().observation_spec()
    with pytest.raises(dataclasses.FrozenInstanceError):
        task.target_size = 1
    for name in ("_target_size", "get_observation"):
        with pytest.raises(ValueError, match="would have no effect"):
            setattr(task, name, None)
    with pytest.raises(ValueError, match="True or False"):
        task.visualize_reward = "no"
