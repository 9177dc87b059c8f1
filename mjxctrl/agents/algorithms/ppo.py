"""Proximal policy optimisation (Schulman et al. 2017, arXiv 1707.06347)."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mjxctrl.agents.algorithms.agent import Losses, check_multiple
from mjxctrl.agents.algorithms.experience import Observation, Steps, advantages, at, masked_mean
from mjxctrl.agents.algorithms.on_policy import OnPolicy
from mjxctrl.agents.networks.layers import MLP, Gaussian, TrainState, Weights
from mjxctrl.agents.networks.normalizer import AnyNormalizer
from mjxctrl.agents.settings import (
    Count,
    Fraction,
    NonNegative,
    Widths,
)


class Learner(NamedTuple):
    policy: TrainState
    critic: TrainState


class Batch(NamedTuple):
    observation: Observation
    action: jax.Array
    log_prob: jax.Array  # Under the policy that acted.
    advantage: jax.Array
    target: jax.Array
    usable: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class PPO(OnPolicy):
    envs: Count = 128
    unroll: Count = 64
    epochs: Count = 4
    minibatches: Count = 8
    policy_widths: Widths = (64, 64)
    critic_widths: Widths = (128, 128)
    trace_decay: Fraction = 0.95
    clip_range: NonNegative = 0.2
    entropy_weight: NonNegative = 5e-3

    def check(self, devices: int) -> None:
        factor, size = devices * self.minibatches, self.envs * self.unroll
        check_multiple("envs times unroll", size, factor, "minibatches times devices")

    def batch_bytes(self) -> int:
        stacks = self.envs * self.unroll // self.minibatches
        return stacks * self.encoder.working_bytes() if self.encoder else 0

    def start(self, key: jax.Array) -> Learner:
        (policy_key, critic_key), blank = jax.random.split(key), self.blank_input()
        mean = self._policy().init(policy_key, blank)
        policy = {"mean": mean, "log_scale": jnp.zeros(self.action_size)}
        critic = self._critic().init(critic_key, blank)
        policy, critic = self.with_encoders(policy, critic, jax.random.fold_in(key, 2))
        rate = self.schedule(self.epochs * self.minibatches)
        adam = optax.chain(optax.clip_by_global_norm(1), optax.adam(rate))
        return Learner(TrainState.start(policy, adam), TrainState.start(critic, adam))

    def act(self, policy: Weights, observation: Observation) -> jax.Array:
        return self._gaussian(policy, observation).mean

    def explore(
        self, learner: Learner, observation: Observation, noise: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        return self._gaussian(learner.policy.weights, observation).sample(key), noise

    def learn(
        self,
        learner: Learner,
        replay: Any,
        steps: Steps,
        normalizer: AnyNormalizer,
        time: jax.Array,
        key: jax.Array,
    ) -> tuple[Learner, Any, Losses]:
        def over_time(function: Callable[..., jax.Array], seen: Any, *rest: Any) -> jax.Array:
            if self.encoder:  # A time step at a time, so that few images are held as floats.
                return jax.lax.map(lambda x: function(normalizer(x[0]), *x[1:]), (seen, *rest))
            return function(seen, *rest)

        def density(seen: Observation, taken: jax.Array) -> jax.Array:
            return self._gaussian(learner.policy.weights, seen).log_prob(taken)

        seen = steps.observation if self.encoder else normalizer(steps.observation)
        values = over_time(functools.partial(self._value, learner.critic.weights), seen)
        steps = steps._replace(reward=self.reward_scale * steps.reward)
        gains = advantages(steps, values, self.discount, self.trace_decay)
        seen, taken = at((seen, steps.action), slice(-1))
        log_prob = over_time(density, seen, taken)
        batch = Batch(seen, taken, log_prob, gains, values[:-1] + gains, ~steps.last[:-1])
        batch = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), batch)

        def update(learner: Learner, inputs: Any) -> tuple[Learner, Losses]:
            rows, shift_key = inputs
            part = at(batch, rows)
            if self.encoder:
                shifted = self.encoder.shift(normalizer(part.observation), shift_key)
                part = part._replace(observation=shifted)
            return self.update(learner, part)

        orders = jax.vmap(lambda key: jax.random.permutation(key, gains.size))(
            jax.random.split(key, self.epochs)
        )
        minibatches = orders.reshape(self.epochs * self.minibatches, -1)
        shift_keys = jax.random.split(jax.random.fold_in(key, self.epochs), len(minibatches))
        learner, losses = jax.lax.scan(update, learner, (minibatches, shift_keys))
        return learner, replay, jax.tree.map(jnp.mean, losses)

    def update(self, learner: Learner, batch: Batch) -> tuple[Learner, Losses]:
        centred = batch.advantage - masked_mean(batch.advantage, batch.usable)
        advantage = centred * jax.lax.rsqrt(masked_mean(centred**2, batch.usable) + 1e-12)

        def policy_loss(policy: Weights) -> tuple[jax.Array, jax.Array]:
            gaussian = self._gaussian(policy, batch.observation)
            ratio = jnp.exp(gaussian.log_prob(batch.action) - batch.log_prob)
            clipped = jnp.clip(ratio, 1 - self.clip_range, 1 + self.clip_range)
            gain = masked_mean(jnp.minimum(ratio * advantage, clipped * advantage), batch.usable)
            return -gain - self.entropy_weight * gaussian.entropy(), gaussian.entropy()

        def critic_loss(critic: Weights) -> tuple[jax.Array, None]:
            errors = self._value(critic, batch.observation) - batch.target
            return masked_mean(errors**2 / 2, batch.usable), None

        policy, (policy_cost, entropy) = self.following(learner.policy, learner.critic).minimize(
            policy_loss
        )
        critic, (critic_cost, _) = learner.critic.minimize(critic_loss)
        losses = {"policy_loss": policy_cost, "critic_loss": critic_cost, "entropy": entropy}
        return Learner(self.following(policy, critic), critic), losses

    def _policy(self) -> MLP:
        return MLP(self.policy_widths, self.action_size)

    def _critic(self) -> MLP:
        return MLP(self.critic_widths, 1)

    def _gaussian(self, policy: Weights, observation: Observation) -> Gaussian:
        policy, seen = self.encode(policy, observation, is_policy=True)
        mean = jnp.tanh(self._policy().run(policy["mean"], seen))
        return Gaussian(mean, jnp.exp(policy["log_scale"]))

    def _value(self, critic: Weights, observation: Observation) -> jax.Array:
        return self._critic().run(*self.encode(critic, observation))[..., 0]
