"""Teaches the CMU humanoid one walk, and films it beside the ghost of the clip.

It uses dm_control's downloaded clips, or the file that CLIPS names. CLIP chooses the walk, and
STEPS the length of the training, which resumes if you run the script again.
"""

import os

import imageio
import jax
import jax.numpy as jnp

import mjxctrl
from mjxctrl import agents

STEPS = int(os.environ.get("STEPS", 600_000))
SETTINGS = {"replay_size": 200_000, "discount": 0.95, "unroll": 10, "updates": 24}
EPISODES = 64


def load(backend: str) -> mjxctrl.Env:
    """One frame ahead is enough for one clip, and makes the observation far smaller."""
    return mjxctrl.load(
        "locomotion/cmu_humanoid_tracking",
        backend=backend,
        time_limit=6,
        clips=os.environ.get("CLIPS"),
        clip_ids=[os.environ.get("CLIP", "CMU_069_01")],
        ref_steps=[1],
    )


def steps_on_the_clip(env: mjxctrl.Env, policy) -> float:
    def length(key):
        _, timesteps = mjxctrl.rollout(env, key, policy, steps=env.task.clip_lengths[0])
        return timesteps.last().argmax() + 1

    return jax.jit(jax.vmap(length))(jax.random.split(jax.random.key(0), EPISODES)).mean()


if __name__ == "__main__":
    policy = agents.train(
        load("kernel"), "tracking_run", agent="dsac", steps=STEPS, settings=SETTINGS, resume=True
    )
    env = load("mujoco")
    print(f"Steps with zero actions: {steps_on_the_clip(env, lambda _: jnp.zeros(56)):.1f}")
    print(f"Steps with the policy: {steps_on_the_clip(env, policy):.1f}")

    state, timestep = env.reset(jax.random.key(0))
    frames = []
    while not timestep.last():
        frames.append(env.render(state, "walker/front_side"))
        state, timestep = env.step(state, policy(timestep.observation))
    imageio.mimwrite("tracking.mp4", frames, fps=1 / env.control_timestep)
