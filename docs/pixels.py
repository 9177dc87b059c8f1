"""Draws pixels.png, and prints the table of pixels.md: `python docs/pixels.py`."""

from pathlib import Path

import jax
import numpy as np
from PIL import Image

import mjxctrl
from mjxctrl import suite
from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.observation.pixels import make_camera

TASKS = {x: tasks[-1] for x, tasks in suite.TASKS_BY_DOMAIN.items()} | {"dog": "run"}
SCENES = [*map("/".join, TASKS.items()), "quadruped/escape"]
ACROSS = 10

columns = []
print('| Scene | `"faithful"` | `"jax"` |\n|---|--:|--:|')
for scene in SCENES:
    env = mjxctrl.load(scene, backend="mujoco")
    later = jax.vmap(lambda key, env=env: mjxctrl.rollout(env, key, steps=30)[0].physics)
    physics, images = jax.jit(later)(jax.random.split(jax.random.key(0), 8)), []
    for renderer in ("mujoco", "faithful", "jax"):
        draw = make_camera(mjxctrl.Pixels(renderer=renderer), compiled_task(env).backend.mj_model)
        images.append(jax.jit(jax.vmap(draw))(physics)["pixels"])
    errors = (np.abs(np.subtract(x, images[0], dtype=float)).mean() for x in images[1:])
    print(f"| {scene} | {' | '.join(f'{x:.1f}' for x in errors)} |", flush=True)
    columns.append(np.pad(np.vstack([x[0] for x in images]), ((0, 6), (0, 2), (0, 0))))

rows = [np.hstack(columns[i : i + ACROSS]) for i in range(0, len(columns), ACROSS)]
Image.fromarray(np.vstack(rows)).save(Path(__file__).with_suffix(".png"), optimize=True)
