"""Draws pixels.png, and prints the table of pixels.md: `python docs/pixels.py`."""

from pathlib import Path

import jax
import numpy as np
from PIL import Image

import mjxctrl
from mjxctrl import suite
from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.observation.pixels import make_camera

SCENES = [f"{x}/{tasks[-1]}" for x, tasks in suite.TASKS_BY_DOMAIN.items() if x != "dog"]
SCENES += ["quadruped/escape", "walker/walk with shadows and antialias"]
ACROSS = 10

pairs = []
print("| Scene | Mean error of 255 | Same object |\n|---|--:|--:|")
for scene in SCENES:
    name, *finer = scene.split(" with ")
    env = mjxctrl.load(name, backend="mujoco")
    later = jax.vmap(lambda key, env=env: mjxctrl.rollout(env, key, steps=30)[0].physics)
    physics = jax.jit(later)(jax.random.split(jax.random.key(0), 8))
    options = {"segmentation": True, "shadows": bool(finer), "antialias": bool(finer)}
    theirs, ours = (
        jax.jit(
            jax.vmap(
                make_camera(
                    mjxctrl.Pixels(renderer=x, **options), compiled_task(env).backend.mj_model
                )
            )
        )(physics)
        for x in ("mujoco", "jax")
    )
    error = np.abs(np.subtract(ours["pixels"], theirs["pixels"], dtype=float)).mean()
    same = (ours["segmentation"] == theirs["segmentation"]).all(-1).mean()
    print(f"| {scene} | {error:.1f} | {same:.1%} |", flush=True)
    pairs.append(
        np.pad(np.vstack([theirs["pixels"][0], ours["pixels"][0]]), ((0, 6), (0, 2), (0, 0)))
    )

rows = [np.hstack(pairs[i : i + ACROSS]) for i in range(0, len(pairs), ACROSS)]
Image.fromarray(np.vstack(rows)).save(Path(__file__).with_suffix(".png"), optimize=True)
