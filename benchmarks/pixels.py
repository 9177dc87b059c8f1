"""Frames a second of the ray caster beside MuJoCo's OpenGL.

    MUJOCO_GL=osmesa taskset -c 0 python benchmarks/pixels.py walker/walk

All draw the same mid-episode states. OpenGL is timed on its drawing alone.
"""

import argparse
import copy

import contenders
import jax
import tables

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.observation.pixels import make_camera
from mjxctrl.rendering.renderer import Renderer

_OPENGL, _OPENGL_FRAMES = "OpenGL, as dm_control draws", 16


def ray_caster(start: contenders.Start, pixels: mjxctrl.Pixels) -> contenders.Run:
    physics = jax.device_put(start.states.physics)
    draw = jax.jit(jax.vmap(make_camera(pixels, compiled_task(start.env).backend.mj_model)))

    def run() -> int:
        return len(jax.block_until_ready(draw(physics))["pixels"])

    return run


def opengl(start: contenders.Start, side: int, is_plain: bool) -> contenders.Run:
    """A plain image has what the ray caster's default has: no shadows, mirrors or antialiasing."""
    moments = [start.moment(i) for i in range(min(start.envs, _OPENGL_FRAMES))]
    model, renderer = copy.copy(moments[0][0]), Renderer()
    if is_plain:
        model.light_castshadow[:] = model.mat_reflectance[:] = model.vis.quality.offsamples = 0

    def run() -> int:
        return len([renderer.render(model, data, 0, side, side) for _, data in moments])

    return run


def rates(options: argparse.Namespace) -> dict[str, float]:
    start, size = contenders.Start(options.task, options.envs, 1), (0, options.side, options.side)
    runs = {
        "The fast ray caster": ray_caster(start, mjxctrl.Pixels(*size)),
        "with `shadows`": ray_caster(start, mjxctrl.Pixels(*size, shadows=True)),
        "with `antialias`": ray_caster(start, mjxctrl.Pixels(*size, antialias=True)),
        "The faithful ray caster": ray_caster(start, mjxctrl.Pixels(*size, renderer="faithful")),
        _OPENGL: opengl(start, options.side, is_plain=False),
        "with no shadows, reflections or antialiasing": opengl(start, options.side, is_plain=True),
    }
    return contenders.best_rates(runs, options.turns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="walker/walk")
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--side", type=int, default=84)
    parser.add_argument("--turns", type=int, default=3)
    mjxctrl.use_cache()
    titles = "Renderer", "Frames a second", "Times OpenGL's"
    print(tables.of_rates(titles, rates(parser.parse_args()), _OPENGL))
