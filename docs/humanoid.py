"""Films humanoid.webp: the first seconds of an episode of the run that the argument names."""

import sys
from pathlib import Path

import imageio.v3 as imageio
import jax

from mjxctrl.cli.trained import open_run

STEPS, EVERY = 240, 2

if __name__ == "__main__":
    _, env, policy = open_run(Path(sys.argv[1]), "mujoco")
    state, timestep = env.reset(jax.random.key(0))
    step, frames = jax.jit(env.step), []
    for i in range(STEPS):
        if i % EVERY == 0:
            frames.append(env.render(state, "side", height=210, width=400))
        state, timestep = step(state, policy(timestep.observation))
    milliseconds = round(1000 * EVERY * env.control_timestep)
    imageio.imwrite(Path(__file__).with_suffix(".webp"), frames, duration=milliseconds, loop=0)
