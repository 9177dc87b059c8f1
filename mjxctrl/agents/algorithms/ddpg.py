"""Deep deterministic policy gradients (Lillicrap et al. 2016, arXiv 1509.02971)."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from mjxctrl.agents.algorithms.agent import Losses
from mjxctrl.agents.algorithms.experience import Observation, Transitions
from mjxctrl.agents.algorithms.off_policy import WithMLPCritic
from mjxctrl.agents.networks.layers import MLP, TrainState, Weights
from mjxctrl.agents.settings import (
    Fraction,
    NonNegative,
)


class Learner(NamedTuple):
    policy: TrainState
    critic: TrainState
    target_policy: Weights
    target_critic: Weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class DDPG(WithMLPCritic):
    target_rate: Fraction = 0.01
    noise_decay: Fraction = 0.15
    noise_scale: NonNegative = 0.3

    def start(self, key: jax.Array) -> Learner:
        (policy_key, critic_key), inputs = jax.random.split(key), self.blank_inputs()
        policy = self._policy().init(policy_key, inputs[0])
        critic = self.critic().init(critic_key, *inputs)
        policy, critic = self.with_encoders(policy, critic, jax.random.fold_in(key, 2))
        adam = optax.adam(self.learning_rate)
        clipped = optax.chain(optax.clip(1), adam)
        return Learner(
            TrainState.start(policy, clipped), TrainState.start(critic, adam), policy, critic
        )

    def act(self, policy: Weights, observation: Observation) -> jax.Array:
        return jnp.tanh(self._policy().run(*self.encode(policy, observation, is_policy=True)))

    def explore(
        self, learner: Learner, observation: Observation, noise: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The noise is an Ornstein-Uhlenbeck process."""
        noise += self.noise_scale * jax.random.normal(key, noise.shape) - self.noise_decay * noise
        return jnp.clip(self.act(learner.policy.weights, observation) + noise, -1, 1), noise

    def update(
        self, learner: Learner, batch: Transitions, importance: jax.Array, key: jax.Array
    ) -> tuple[Learner, Losses, jax.Array]:
        target_policy = self.sharing(learner.target_policy, learner.target_critic)
        next_action = self.act(target_policy, batch.next_observation)
        next_value = self._value(learner.target_critic, batch.next_observation, next_action)
        target = batch.reward + batch.discount * next_value

        def critic_loss(critic: Weights) -> tuple[jax.Array, jax.Array]:
            errors = (self._value(critic, batch.observation, batch.action) - target) ** 2 / 2
            return (importance * errors).mean(), errors

        def policy_loss(policy: Weights) -> tuple[jax.Array, None]:
            action = self.act(policy, batch.observation)
            return -self._value(learner.critic.weights, batch.observation, action).mean(), None

        critic, (critic_cost, errors) = learner.critic.minimize(critic_loss)
        policy, (policy_cost, _) = self.following(learner.policy, learner.critic).minimize(
            policy_loss
        )
        policy = self.following(policy, critic)
        targets = optax.incremental_update(
            (policy.weights, critic.weights),
            (learner.target_policy, learner.target_critic),
            self.target_rate,
        )
        losses = {"policy_loss": policy_cost, "critic_loss": critic_cost}
        return Learner(policy, critic, *targets), losses, errors

    def _policy(self) -> MLP:
        return MLP(self.policy_widths, self.action_size)

    def _value(self, critic: Weights, observation: Observation, action: jax.Array) -> jax.Array:
        return self.critic().run(*self.encode(critic, observation), action)[..., 0]
