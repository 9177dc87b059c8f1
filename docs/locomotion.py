"""Draws locomotion.jpg: some tasks from outside, and what their walkers see."""

from pathlib import Path

import imageio.v2 as imageio
import jax
import mujoco
import numpy as np

import mjxctrl

# Distance in metres, azimuth and elevation in degrees.
VIEWS = {
    "locomotion/cmu_humanoid_run_walls": (9, 20, -30),
    "locomotion/cmu_humanoid_run_gaps": (9, 25, -20),
    "locomotion/cmu_humanoid_heterogeneous_forage": (12, 40, -45),
    "locomotion/ant_maze_forage": (22, 60, -60),
    "locomotion/rodent_escape_bowl": (0.9, 30, -12),
    "locomotion/rodent_maze_forage": (1.6, 30, -45),
    "locomotion/rodent_run_gaps": (1.0, 20, -22),
    "soccer/boxhead": (42, 90, -40),
}


def picture(name: str, distance: float, azimuth: float, elevation: float) -> np.ndarray:
    options = {"camera": True} if name.startswith("locomotion") else {}
    env = mjxctrl.load(name, backend="mujoco", **options)
    state, timestep = env.reset(jax.random.key(1))
    model, data = env.to_mujoco(state)
    view = mujoco.MjvCamera()
    view.distance, view.azimuth, view.elevation = distance, azimuth, elevation
    view.lookat = state.physics.bind(env.task.walker.torso).xpos if options else 0
    with mujoco.Renderer(model, 220, 300) as renderer:
        renderer.update_scene(data, view)
        frame = renderer.render()
    if options:
        frame[:66, -66:] = 255
        frame[:64, -64:] = timestep.observation["walker/egocentric_camera"]
    return frame


if __name__ == "__main__":
    frames = [picture(name, *view) for name, view in VIEWS.items()]
    sheet = np.vstack([np.hstack(frames[:4]), np.hstack(frames[4:])])
    imageio.imwrite(Path(__file__).with_suffix(".jpg"), sheet, quality=90)
