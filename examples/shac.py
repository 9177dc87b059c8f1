"""Short-horizon actor-critic (Xu et al., 2022): a policy learnt by gradients through the physics.

The actor's gradient runs through HORIZON steps, and a critic stands in for the rest.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState

import mjxctrl

ENVS, HORIZON, CRITIC_PASSES = 32, 32, 16
DISCOUNT, LAMBDA, NOISE = 0.99, 0.95, 0.4
STEPS = 400_000

env = mjxctrl.load("cartpole/swingup", flat_observation=True)


class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        for _ in range(2):
            x = nn.LayerNorm()(nn.elu(nn.Dense(64)(x)))
        return nn.Dense(1, kernel_init=nn.initializers.zeros)(x)


def value(params, observation):
    return Network().apply(params, observation)[..., 0] / (1 - DISCOUNT)


def act(params, observation, noise=0.0):
    return jnp.tanh(Network().apply(params, observation) + noise)


def returns(timesteps, values, weight):
    """The λ-return of each step, where λ is `weight`. A time limit ends it on the critic."""

    def earlier(later, given):
        timestep, value = given
        rest = jnp.where(timestep.last(), value, weight * later + (1 - weight) * value)
        return (timestep.reward + DISCOUNT * timestep.discount * rest,) * 2

    return jax.lax.scan(earlier, values[-1], (timesteps, values), reverse=True)[1]


def actor_loss(params, critic, now, key):
    def step(now, noise):
        state, observation = now
        state, timestep = jax.vmap(env.step)(state, act(params, observation, noise))
        return (state, timestep.observation["observations"]), (observation, timestep)

    noise = NOISE * jax.random.normal(key, (HORIZON, ENVS, 1))
    now, (seen, timesteps) = jax.lax.scan(step, now, noise)
    values = value(critic.params, timesteps.observation["observations"])
    examples = seen, returns(timesteps, values, LAMBDA), ~timesteps.first()
    return -returns(timesteps, values, 1.0)[0].mean(), (now, examples)


def critic_loss(params, seen, targets, is_valid):
    return jnp.mean((value(params, seen) - targets) ** 2, where=is_valid)


def update(carry, key):
    actor, critic, now = carry
    gradient, (now, examples) = jax.grad(actor_loss, has_aux=True)(actor.params, critic, now, key)

    def fit(_, critic):
        return critic.apply_gradients(grads=jax.grad(critic_loss)(critic.params, *examples))

    critic = jax.lax.fori_loop(0, CRITIC_PASSES, fit, critic)
    return (actor.apply_gradients(grads=gradient), critic, now), None


@jax.jit
def train(key):
    """The actor's parameters."""
    keys, updates = jax.random.split(key, 4), -(-STEPS // (ENVS * HORIZON))
    state, timestep = jax.vmap(env.reset)(jax.random.split(keys[0], ENVS))
    state = state.replace(steps=jnp.arange(ENVS) * env.episode_length // ENVS)  # Out of step.
    observation = timestep.observation["observations"]
    adam = optax.adam(optax.linear_schedule(6e-3, 1e-5, updates), b1=0.7, b2=0.95)
    actor, critic = (
        TrainState.create(apply_fn=None, params=Network().init(key, observation), tx=optimizer)
        for key, optimizer in [
            (keys[1], optax.chain(optax.clip_by_global_norm(1.0), adam)),
            (keys[2], optax.adam(4e-3)),
        ]
    )
    start = actor, critic, (state, observation)
    return jax.lax.scan(update, start, jax.random.split(keys[3], updates))[0][0].params


if __name__ == "__main__":
    params = train(jax.random.key(0))
    _, timesteps = mjxctrl.rollout(env, jax.random.key(1), lambda x: act(params, x["observations"]))
    print(f"After {STEPS:,} steps, an episode's return is {timesteps.reward.sum():.0f}.")
