"""The ray caster against MuJoCo's OpenGL renderer."""

import dataclasses
import functools
import re

import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl import Pixels, suite
from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.observation.pixels import make_camera
from mjxctrl.physics.transforms import platforms, tuning
from tests.physics.gallery import GALLERY, Gallery
from tests.support import XmlTask, quick_only, stack, take

KEY = jax.random.key(0)
EVERYTHING = {"depth": True, "segmentation": True}
FEW_SHAPES = re.sub(r'<geom (type="[^p]|size).*', "", GALLERY)
SCENES = [f"{domain}/{tasks[-1]}" for domain, tasks in suite.TASKS_BY_DOMAIN.items()]


def camera(env, pixels):
    return jax.jit(jax.vmap(make_camera(pixels, compiled_task(env).backend.mj_model)))


def compare(env, states, pixels):
    """For each state: the mean error, and the shares of pixels of the same object and depth."""
    ours, theirs = (
        jax.device_get(camera(env, x)(states.physics))
        for x in (pixels, dataclasses.replace(pixels, renderer="mujoco"))
    )
    error = np.abs(ours["pixels"] - theirs["pixels"].astype(float)).mean((1, 2, 3))
    is_same = (ours["segmentation"] == theirs["segmentation"]).all(-1)
    vis, extent = (
        compiled_task(env).backend.mj_model.vis,
        compiled_task(env).backend.mj_model.stat.extent,
    )
    # MuJoCo's sky is a box at half the far plane's distance or so, and ours is at that plane.
    is_sky = np.minimum(ours["depth"], theirs["depth"]) > 0.3 * vis.map.zfar * extent
    is_as_deep = np.isclose(ours["depth"], theirs["depth"], rtol=0.03) | is_sky
    return error, is_same.mean((1, 2)), is_as_deep.mean((1, 2))


@pytest.mark.parametrize("scene", quick_only([*SCENES, "quadruped/escape"], ["walker/run"]))
def test_a_domain_looks_as_it_does_in_mujoco(scene):
    env = mjxctrl.load(scene, backend="mujoco")
    later = jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=30)[0])
    states = jax.jit(later)(jax.random.split(KEY, 8))
    error, same_object, _ = compare(env, states, Pixels(**EVERYTHING))
    assert error.max() <= 10
    assert same_object.min() >= 0.97


@functools.cache
def gallery(xml=GALLERY):
    env = mjxctrl.Env(Gallery(xml), backend="mujoco")
    return env, stack([env.reset(KEY)[0]])


@pytest.mark.parametrize(
    "view", quick_only(["fixed", "aimed", "mounted", "tracking", -1], ["mounted"])
)
def test_every_shape_texture_and_kind_of_camera(view):
    error, same_object, same_depth = compare(*gallery(), Pixels(view, 90, 125, **EVERYTHING))
    assert error < 5
    assert same_object > 0.99
    assert same_depth > 0.95


def test_shadows_and_antialiasing_each_bring_the_image_nearer():
    env = mjxctrl.load("walker/walk", backend="mujoco")
    states = stack([env.reset(KEY)[0]])
    expected = env.render(take(states, 0), 0, 84, 84).astype(float)
    plain, better = (
        np.abs(camera(env, Pixels(**options))(states.physics)["pixels"][0] - expected)
        for options in ({}, {"shadows": True, "antialias": True})
    )
    is_body, floor = expected[..., 0] > 100, slice(72, None)
    assert better[is_body].mean() < 0.8 * plain[is_body].mean()
    assert better[floor].mean() < 0.5 * plain[floor].mean()


@pytest.mark.parametrize("whole", quick_only([False, True], [False]))
def test_an_accelerators_program_draws_the_same_in_groups(whole, monkeypatch):
    env, states = gallery(GALLERY if whole else FEW_SHAPES)
    pixels = Pixels("fixed", 30, 41, shadows=whole, **EVERYTHING)
    physics = stack([take(states.physics, 0)] * 3)
    physics = physics.named.model.site_rgba.at["target", "a"].set(np.array([0, 0.5, 1]))
    expected = camera(env, pixels)(physics)
    assert len({x.tobytes() for x in np.asarray(expected["pixels"])}) == 3
    for platform in ("cuda", "tpu")[: 1 + whole]:
        text = jax.export.export(camera(env, pixels), platforms=[platform])(physics).mlir_module()
        assert "callback" not in text
        assert "xla_cpu" not in text

    monkeypatch.setattr(tuning, "_ACCELERATOR", tuning._ACCELERATOR._replace(rays=2 * 30 * 41))
    with platforms.as_on_accelerator():
        actual = camera(env, pixels)(physics)
    assert np.isclose(actual["pixels"], expected["pixels"], atol=2).mean() > 0.995
    assert (actual["segmentation"] == expected["segmentation"]).mean() > 0.995


def test_a_bare_model_and_a_single_pixel():
    xml = '<mujoco><worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>'
    env = mjxctrl.Env(XmlTask(xml), backend="mujoco")
    states = stack([env.reset(KEY)[0]])
    error, same_object, _ = compare(env, states, Pixels(-1, 25, 1, **EVERYTHING))
    assert (error < 5, same_object) == (True, 1)


def test_the_host_renderer_gives_mujocos_very_image():
    env, states = gallery()
    images = camera(env, Pixels("aimed", 48, 64, renderer="mujoco", **EVERYTHING))(states.physics)
    for name, image in images.items():
        options = {} if name == "pixels" else {name: True}
        expected = env.render(take(states, 0), "aimed", 48, 64, **options)
        assert np.isclose(image[0], expected, rtol=1e-4).mean() > 0.999
