"""Draws manipulation.jpg: eight kinds of task, and what their vision variants observe."""

from pathlib import Path

import imageio.v2 as imageio
import jax
import mujoco
import numpy as np

import mjxctrl

KINDS = (
    "reach_site", "lift_brick", "lift_large_box", "place_brick", "place_cradle",
    "stack_3_bricks", "stack_2_of_3_bricks_random_order", "reassemble_5_bricks_random_order",
)  # fmt: skip


def picture(kind: str) -> np.ndarray:
    env = mjxctrl.load(f"manipulation/{kind}_vision", backend="mujoco")
    state, timestep = env.reset(jax.random.key(3))
    model, data = env.to_mujoco(state)
    view = mujoco.MjvCamera()
    view.distance, view.azimuth, view.elevation, view.lookat = 0.75, 120, -25, (0.08, 0.1, 0.13)
    with mujoco.Renderer(model, 240, 300) as renderer:
        renderer.update_scene(data, view)
        frame = renderer.render()
    frame[:86, -86:] = 255
    frame[:84, -84:] = timestep.observation["front_close"][0]
    return frame


if __name__ == "__main__":
    frames = [picture(kind) for kind in KINDS]
    sheet = np.vstack([np.hstack(frames[:4]), np.hstack(frames[4:])])
    imageio.imwrite(Path(__file__).with_suffix(".jpg"), sheet, quality=90)
