"""Soft actor-critic, with a learnt temperature (Haarnoja et al. 2018, arXiv 1812.05905)."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from mjxctrl.agents.algorithms.agent import Losses
from mjxctrl.agents.algorithms.experience import Observation, Transitions
from mjxctrl.agents.algorithms.off_policy import WithMLPCritic
from mjxctrl.agents.networks.layers import MLP, Gaussian, TrainState, Weights
from mjxctrl.agents.settings import (
    Fraction,
    NonNegative,
    Number,
)

_LOG_SCALES = -5, 2


class Learner(NamedTuple):
    policy: TrainState
    critics: TrainState
    log_temperature: TrainState
    target_critics: Weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class SAC(WithMLPCritic):
    target_rate: Fraction = 0.02
    first_temperature: NonNegative = 0.1
    entropy_per_action: Number = -1.0

    def start(self, key: jax.Array) -> Learner:
        (policy_key, *critic_keys), inputs = jax.random.split(key, 3), self.blank_inputs()
        policy = self._policy().init(policy_key, inputs[0])
        critics = [self.critic().init(key, *inputs) for key in critic_keys]
        policy, critics = self.with_encoders(policy, critics, jax.random.fold_in(key, 3))
        log_temperature = jnp.log(jnp.array(self.first_temperature, float))
        adam = optax.adam(self.learning_rate)
        return Learner(
            TrainState.start(policy, adam),
            TrainState.start(critics, adam),
            TrainState.start(log_temperature, adam),
            target_critics=critics,
        )

    def act(self, policy: Weights, observation: Observation) -> jax.Array:
        return jnp.tanh(self._unsquashed(policy, observation).mean)

    def explore(
        self, learner: Learner, observation: Observation, noise: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        return self._draw(learner.policy.weights, observation, key)[0], noise

    def update(
        self, learner: Learner, batch: Transitions, importance: jax.Array, key: jax.Array
    ) -> tuple[Learner, Losses, jax.Array]:
        next_key, policy_key = jax.random.split(key)
        temperature = jnp.exp(learner.log_temperature.weights)
        policy = self.following(learner.policy, learner.critics)
        action, log_prob = self._draw(policy.weights, batch.next_observation, next_key)
        next_value = jnp.minimum(
            *self._values(learner.target_critics, batch.next_observation, action)
        )
        target = batch.reward + batch.discount * (next_value - temperature * log_prob)

        def critic_loss(critics: Weights) -> tuple[jax.Array, jax.Array]:
            first, second = self._values(critics, batch.observation, batch.action)
            errors = ((first - target) ** 2 + (second - target) ** 2) / 2
            return (importance * errors).mean(), errors

        def policy_loss(policy: Weights) -> tuple[jax.Array, jax.Array]:
            action, log_prob = self._draw(policy, batch.observation, policy_key)
            value = jnp.minimum(*self._values(learner.critics.weights, batch.observation, action))
            return (temperature * log_prob - value).mean(), -log_prob.mean()

        critics, (critic_cost, errors) = learner.critics.minimize(critic_loss)
        policy, (policy_cost, entropy) = policy.minimize(policy_loss)
        policy = self.following(policy, critics)
        excess_entropy = entropy - self.entropy_per_action * self.action_size
        log_temperature = learner.log_temperature.apply(temperature * excess_entropy)
        targets = optax.incremental_update(
            critics.weights, learner.target_critics, self.target_rate
        )
        losses = {
            "policy_loss": policy_cost,
            "critic_loss": critic_cost,
            "entropy": entropy,
            "temperature": temperature,
        }
        return Learner(policy, critics, log_temperature, targets), losses, errors

    def _policy(self) -> MLP:
        return MLP(self.policy_widths, 2 * self.action_size)

    def _unsquashed(self, policy: Weights, observation: Observation) -> Gaussian:
        outputs = self._policy().run(*self.encode(policy, observation, is_policy=True))
        mean, log_scale = jnp.split(outputs, 2, -1)
        return Gaussian(mean, jnp.exp(jnp.clip(log_scale, *_LOG_SCALES)))

    def _draw(
        self, policy: Weights, observation: Observation, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """An action, and its log-probability."""
        return self._unsquashed(policy, observation).squashed_sample(key)

    def _values(
        self, critics: Weights, observation: Observation, action: jax.Array
    ) -> list[jax.Array]:
        critics, seen = self.encode(critics, observation)  # The two have one encoder.
        return [self.critic().run(critic, seen, action)[..., 0] for critic in critics]
