"""The faithful setting of the ray caster, against MuJoCo's OpenGL renderer."""

import copy
import dataclasses
import functools

import jax
import mujoco
import numpy as np
import pytest
from dm_control import suite
from hypothesis import given
from hypothesis import strategies as st

import mjxctrl
from mjxctrl import Pixels
from mjxctrl.physics.engine.collision.terrain import Terrain
from mjxctrl.physics.transforms import platforms
from mjxctrl.rendering.raycast import surfaces, tendons, triangles
from mjxctrl.rendering.raycast.faithful import _FOUR_SAMPLES
from mjxctrl.rendering.raycast.snapshot import VISUAL, Snapshot
from tests.physics.test_raycast import EVERYTHING, KEY, SCENES, camera, compare, gallery
from tests.support import XmlTask, quick_only, stack, take

YARD = """
<mujoco><statistic extent="1.5"/>
<visual><map zfar="20" haze="0.3"/><rgba haze="1 .8 .6 1"/></visual>
<default><geom contype="0" conaffinity="0"/></default>
<asset>
  <texture type="skybox" builtin="gradient" rgb1=".3 .5 .9" rgb2="0 0 .2" width="32" height="32"/>
  <texture name="tiles" type="2d" builtin="checker" rgb1=".2 .3 .4" width="50" height="50"/>
  <material name="floor" texture="tiles" texuniform="true" reflectance="0.5"/>
  <mesh name="ring" builtin="supertorus" params="20 0.3 1 1" scale=".35 .35 .35"/>
</asset>
<deformable><skin rgba=".2 .9 .3 1" vertex="-.9 0 .1  -.5 0 .1  -.9 0 .7  -.5 0 .7  -.7 .3 .4"
                  face="0 1 3  0 3 2  1 4 3  2 3 4  0 2 4  0 4 1">
  <bone body="world" bindpos="0 0 0" bindquat="1 0 0 0" vertid="0 1 4" vertweight="1 1 .5"/>
  <bone body="arm" bindpos="0 0 1" bindquat="1 0 0 0" vertid="2 3 4" vertweight="1 1 .5"/>
</skin></deformable>
<worldbody>
  <light type="directional" pos="0 0 3" dir=".4 -.3 -1"/>
  <camera pos="0 -2.6 0.9" euler="78 0 0"/><geom type="plane" size="0 0 .1" material="floor"/>
  <geom name="ring" type="mesh" mesh="ring" pos=".5 0 .5" euler="70 0 0" rgba=".9 .3 .1 1"/>
  <site name="post" pos="-.3 0 1.1"/>
  <body name="arm" pos="0 0 1"><joint axis="0 1 0"/><geom size=".08" pos=".4 0 0"/>
    <site name="hook" pos=".4 0 0"/></body>
</worldbody>
<tendon><spatial width=".03" range="0 1.3" rgba="1 1 0 1"><site site="post"/><site site="hook"/>
</spatial></tendon></mujoco>
"""


@pytest.mark.sweep
@pytest.mark.parametrize("scene", [*SCENES, "dog/run", "quadruped/escape"])
def test_a_domain_is_within_two_levels_of_mujocos_image(scene):
    env = mjxctrl.load(scene, backend="mujoco")
    later = jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=30)[0].physics)
    physics = jax.jit(later)(jax.random.split(KEY, 8))
    ours, theirs = (camera(env, Pixels(renderer=x))(physics) for x in ("faithful", "mujoco"))
    assert np.abs(np.subtract(ours["pixels"], theirs["pixels"], dtype=float)).mean() < 2


def beside_dm_controls_image(scene, renderer, side):
    """The differences of the two, (states, height, width, 3), during an episode of dm_control's."""
    theirs = suite.load(*scene.split("/"), task_kwargs={"random": 1})  # The string tautens.
    ours = mjxctrl.load(scene, backend="mujoco", pixels=Pixels(0, side, side, renderer=renderer))
    theirs.reset()
    differences = []
    for _ in range(4):
        for _ in range(15):
            theirs.step(np.ones(theirs.action_spec().shape) / 2)
        _, timestep = ours.from_mujoco(theirs.physics.model.ptr, theirs.physics.data.ptr)
        image = theirs.physics.render(side, side, 0)
        differences.append(np.subtract(timestep.observation["pixels"], image, dtype=float))
    theirs.physics.free()
    return np.array(differences)


@pytest.mark.parametrize("scene", quick_only(SCENES, ["ball_in_cup/catch"]))
def test_mujocos_image_of_our_model_is_dm_controls(scene):
    assert np.abs(beside_dm_controls_image(scene, "mujoco", 48)).mean() < 0.01


@pytest.mark.sweep
@pytest.mark.parametrize(("scene", "most"), [("cartpole/swingup", 2.3), ("ball_in_cup/catch", 3.3)])
def test_thin_rails_and_a_taut_string_have_dm_controls_colours_in_a_small_image(scene, most):
    assert np.sqrt(np.mean(beside_dm_controls_image(scene, "faithful", 48) ** 2)) < most


@functools.cache
def yard():
    """With the skin bent, and in the second state without the ring."""
    env = mjxctrl.Env(XmlTask(YARD), backend="mujoco")
    state, _ = env.reset(KEY)
    bent = state.physics.named.data.qpos.at[0].set(0.3).forward()
    physics = stack([bent] * 2).named.model.geom_rgba.at["ring", "a"].set(np.array([1, 0]))
    return env, stack([state] * 2).replace(physics=physics)


def test_a_mesh_a_skin_a_string_a_mirror_shadows_and_haze():
    env, states = yard()
    ours, theirs = (
        jax.device_get(camera(env, Pixels(0, 50, 70, renderer=x, **EVERYTHING))(states.physics))
        for x in ("faithful", "mujoco")
    )
    assert np.abs(ours["pixels"] - theirs["pixels"].astype(float)).mean((1, 2, 3)).max() < 2
    assert (ours["segmentation"] == theirs["segmentation"]).all(-1).mean() > 0.995
    # MuJoCo's depth is that of a sample off the pixel's centre, which on the floor is far away.
    is_object = (theirs["segmentation"] != (0, int(mujoco.mjtObj.mjOBJ_GEOM))).any(-1)
    is_object &= theirs["segmentation"][..., 0] >= 0
    is_as_deep = np.isclose(ours["depth"], theirs["depth"], rtol=0.03)
    assert is_as_deep[is_object].mean() > 0.8


@pytest.mark.sweep
@pytest.mark.parametrize("view", ["mounted", -1])
def test_every_shape_and_texture(view):
    pixels = Pixels(view, 90, 125, renderer="faithful", **EVERYTHING)
    error, same_object, _ = compare(*gallery(), pixels)
    assert (error < 1, same_object > 0.99) == (True, True)


@pytest.mark.sweep
def test_a_bare_model_and_a_single_column():
    xml = '<mujoco><worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>'
    env, pixels = mjxctrl.Env(XmlTask(xml), backend="mujoco"), Pixels(-1, 25, 1, **EVERYTHING)
    states, pixels = stack([env.reset(KEY)[0]]), dataclasses.replace(pixels, renderer="faithful")
    error, same_object, _ = compare(env, states, pixels)
    assert (error < 2, same_object) == (True, 1)


@pytest.mark.sweep
def test_an_accelerators_program_draws_the_same(float64):
    yard.cache_clear()
    (env, states), pixels = yard(), Pixels(0, 20, 30, renderer="faithful")
    yard.cache_clear()
    expected = camera(env, pixels)(states.physics)["pixels"]
    for platform in ("cuda", "tpu"):
        exported = jax.export.export(camera(env, pixels), platforms=[platform])(states.physics)
        assert "xla_cpu" not in exported.mlir_module()
    with platforms.as_on_accelerator():
        actual = camera(env, pixels)(states.physics)["pixels"]
    assert np.isclose(actual, expected, atol=2).mean() > 0.995


@pytest.mark.parametrize("x", [0.05, 0.2, 0.52, 0.57, 0.8])
def test_a_tendon_has_mujocos_colour_at_its_limits(x):
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco><worldbody><site name="a"/>
      <body pos="{x} 0 0"><freejoint/><geom size=".01"/><site name="b"/></body></worldbody>
    <tendon><spatial range=".1 .5" margin=".01" solimplimit=".2 .9 .1">
      <site site="a"/><site site="b"/></spatial></tendon></mujoco>""")
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    (ours,) = tendons.Tendons(model, 3).colours(Snapshot(model, {"site_xpos": data.site_xpos}))
    np.testing.assert_allclose(ours, drawn_links(model, data)[0].rgba, atol=1e-5)


@pytest.mark.parametrize(
    ("stiffness", "name", "value"),
    [
        (0, "tendon_range", [[0, 0.9]]),
        (0, "tendon_range", [[0, 0.41]]),  # Slack, but within the margin.
        (0, "tendon_margin", [0.05]),
        (0, "tendon_solimp_lim", [[0.6, 0.9, 0.1, 0.5, 2]]),
        (1, "tendon_lengthspring", [[0, 0.9]]),
    ],
)
def test_a_string_is_drawn_with_the_episodes_own_length_and_limit(stiffness, name, value):
    compiled = mujoco.MjModel.from_xml_string(f"""
    <mujoco><worldbody><site name="a"/>
      <body pos=".4 0 0"><freejoint/><geom size=".01"/><site name="b"/></body></worldbody>
    <tendon><spatial range="0 .38" margin=".02" solimplimit=".2 .9 .1" springlength="0 .5"
      stiffness="{stiffness}"><site site="a"/><site site="b"/></spatial></tendon></mujoco>""")
    getattr(model := copy.copy(compiled), name)[:] = value
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    own = {name: np.float32(value)} if name.startswith(VISUAL) else {}
    m, links = Snapshot(compiled, own | {"site_xpos": data.site_xpos}), drawn_links(model, data)
    strings = tendons.Tendons(compiled, 3)
    np.testing.assert_allclose(strings.colours(m)[0], links[0].rgba, atol=1e-5)
    lowest = strings.capsules(m)[0][:, 2].min()
    assert lowest == pytest.approx(min(x.pos[2] for x in links), abs=0.03)


def drawn_links(model, data):
    scene, everything = mujoco.MjvScene(model, 100), mujoco.mjtCatBit.mjCAT_ALL
    mujoco.mjv_updateScene(
        model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), everything, scene
    )
    return [x for x in scene.geoms[: scene.ngeom] if x.objtype == mujoco.mjtObj.mjOBJ_TENDON]


@pytest.mark.parametrize("angle", quick_only([0.3, 2.0, 3.1], [0.3, 2.0]))
def test_a_slack_string_hangs_where_mujoco_draws_it(angle):
    env, states = yard()
    state = take(states, 0)
    state = state.replace(physics=state.physics.named.data.qpos.at[0].set(angle))
    model, data = env.to_mujoco(state)
    links = drawn_links(model, data)
    ends = np.array(
        [x.pos + x.mat[:, 2] * x.size[2] * i for x in links for i in np.linspace(-1, 1)]
    )
    ours = tendons.catenary(*np.float32(data.site_xpos), np.float32([0, 0, 1]), 1.3)
    assert np.linalg.norm(ours[:, None] - ends, axis=2).min(1).max() < 0.01
    np.testing.assert_allclose(ours[-1], data.site_xpos[1], atol=1e-4)
    assert ours[:, 2].min() < data.site_xpos[:, 2].min() - 0.05


FACES, SIZE = np.arange(18, dtype=np.int32).reshape(3, 6), (7, 9)
rasterize = jax.jit(lambda x: triangles.rasterize(x, FACES, True, SIZE, _FOUR_SAMPLES, 0.1))


@given(st.integers(0, 2**32 - 1))
def test_each_sample_gets_the_nearest_triangle_that_its_ray_meets(seed):
    """Some reach behind the camera. A ray through (x, y) is at (x, y, 1) times the depth."""
    points = np.random.default_rng(seed).uniform([-5, -5, -0.5], [20, 15, 3], (18, 3))
    rows, samples, columns = np.indices((SIZE[0], 4, SIZE[1]))
    places = columns + _FOUR_SAMPLES[samples, 1], rows + _FOUR_SAMPLES[samples, 0]
    rays, corners = np.stack([*places, np.ones_like(rows)], -1), points[FACES.T]
    weights = np.einsum("...i,fij->...fj", rays, np.linalg.inv(corners))
    depths, is_facing = 1 / weights.sum(-1), np.linalg.det(corners) < 0
    depths = np.where((weights >= 0).all(-1) & is_facing & (depths > 0.1), depths, np.inf)
    face, depth = rasterize(np.float32([*points.T, points[:, 2]]))
    assert np.isclose(depth, depths.min(-1), rtol=1e-3).mean() > 0.99
    assert (face == np.where(depths.min(-1) < np.inf, depths.argmin(-1), -1)).mean() > 0.99


@pytest.mark.parametrize(("rows", "columns"), [(2, 2), (12, 17)])
def test_skipping_the_air_above_a_heightfield_changes_no_hit(rows, columns, float64):
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco>
        <asset><hfield name="h" nrow="{rows}" ncol="{columns}" size="2 1.5 1 .2"/></asset>
        <worldbody><geom type="hfield" hfield="h"/></worldbody></mujoco>"""
    )
    rng = np.random.default_rng(rows)
    heights, start = rng.random(rows * columns) ** 4, rng.uniform(-3, 3, (3, 4000))
    direction = rng.uniform(-1, 1, (3, 4000)) - start
    direction[0, :500] = direction[1, 300:800] = direction[2, 800:1000] = 0
    direction /= np.linalg.norm(direction, axis=0)
    meet = surfaces.heightfield(Snapshot(model, {"hfield_data": heights}), 0)
    travel = jax.jit(meet)(None, None, start, direction)[0]
    walk = jax.jit(Terrain(model, heights[:, None], 0).ray)
    (expected,) = walk(start[None], direction[None], np.full((1, 4000), np.inf))
    assert np.isfinite(expected).mean() > 0.5
    np.testing.assert_allclose(travel, expected, 1e-9)


@pytest.mark.sweep
def test_a_floor_that_an_episode_enlarges_is_lit_as_one_built_so_large():
    def image(built, size):
        xml = f"""<mujoco><statistic extent="4" center="0 0 0"/><worldbody>
        <light pos="1 0 1" cutoff="70" castshadow="false"/><camera pos="0 0 5"/>
        <geom name="floor" type="plane" size="{built} {built} .2"/>
        <body><joint/><geom size=".1"/></body></worldbody></mujoco>"""
        env = mjxctrl.Env(XmlTask(xml), control_timestep=0.002, backend="mujoco")
        physics = env.reset(KEY)[0].physics.named.model.geom_size.at["floor"].set([size, size, 0.2])
        draw = camera(env, Pixels(0, 24, 24, renderer="faithful"))
        return np.asarray(draw(stack([physics]))["pixels"], int)

    expected = image(2, 2)
    assert np.ptp(expected) > 50
    assert np.abs(image(0.5, 2) - expected).max() <= 1
