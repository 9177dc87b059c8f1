"""Films two BoxHeads against two, who all follow one script. Set STEPS for a shorter match."""

import os

import imageio.v2 as imageio
import jax
import jax.numpy as jnp
import numpy as np

import mjxctrl

STEPS = int(os.environ.get("STEPS", 800))


def chase_and_kick(seen):
    """One player's action. The nearer of a team gets behind the ball, and the other hangs back."""
    ball, mate = seen["ball_ego_position"][:2], seen["teammate_0_ego_position"][:2]
    to_goal = seen["opponent_goal_mid"][:2] - ball
    distance = jnp.linalg.norm(ball)
    behind = ball - to_goal / jnp.linalg.norm(to_goal) * jnp.minimum(0.3 * distance, 3)
    is_nearer = distance < jnp.linalg.norm(ball - mate)
    forward, left = jnp.where(is_nearer, behind, (ball + seen["team_goal_mid"][:2]) / 2)
    bearing = jnp.arctan2(left, forward)
    speed = jnp.maximum(jnp.cos(bearing), 0) * jnp.where(is_nearer, 1, jnp.tanh(forward / 5))
    return jnp.clip(jnp.array([-speed, -bearing, distance < 0.9]), -1, 1)


def play(env, key):
    def step(carry, _):
        state, timestep = carry
        state, timestep = env.step(state, jax.vmap(chase_and_kick)(timestep.observation))
        return (state, timestep), state

    return jax.lax.scan(step, env.reset(key), length=STEPS)[1]


if __name__ == "__main__":
    env = mjxctrl.load("soccer/boxhead", team_size=2, terminate_on_goal=False, backend="mujoco")
    states = jax.device_get(play(env, jax.random.key(4)))
    with imageio.get_writer("soccer.mp4", fps=20) as video:
        for i in range(0, STEPS, 2):
            state = jax.tree.map(lambda x, i=i: np.asarray(x[i]), states)
            video.append_data(env.render(state, "sideline", height=368, width=640))
    print("Wrote soccer.mp4. Blue {}, red {}.".format(*state.metrics.values()))
