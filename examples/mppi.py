"""Model predictive path integral control swings up the cartpole, by sampling and no gradient."""

import jax
import jax.numpy as jnp

import mjxctrl

SAMPLES, HORIZON, KNOTS = 64, 120, 6
NOISE, TEMPERATURE = 0.2, 0.1

env = mjxctrl.load("cartpole/swingup")


def score(state, actions):
    def step(state, action):
        # `continued` lets a branch run past the time limit, where `step` would start an episode.
        state, timestep = env.step(state.continued(), action)
        return state, timestep.reward

    return jax.lax.scan(step, state, actions)[1].sum()


def control(carry, key):
    state, plan = carry
    knots = NOISE * jax.random.normal(key, (SAMPLES, KNOTS, 1))
    plans = jnp.clip(plan + jax.image.resize(knots, (SAMPLES, HORIZON, 1), "linear"), -1, 1)
    weights = jax.nn.softmax(jax.vmap(score, (None, 0))(state, plans) / TEMPERATURE)
    plan = jnp.tensordot(weights, plans, 1)
    state, timestep = env.step(state, plan[0])
    return (state, jnp.concatenate([plan[1:], plan[-1:]])), timestep.reward


@jax.jit
def episode(key):
    """Its rewards."""
    start = env.reset(key)[0], jnp.zeros((HORIZON, 1))
    return jax.lax.scan(control, start, jax.random.split(key, env.episode_length))[1]


if __name__ == "__main__":
    rewards = episode(jax.random.key(0))
    print(f"The episode's return is {rewards.sum():.0f}.")
