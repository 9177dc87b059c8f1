"""Distributed distributional DDPG (Barth-Maron et al. 2018, arXiv 1804.08617)."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from mjxctrl.agents import devices
from mjxctrl.agents.algorithms.agent import Losses
from mjxctrl.agents.algorithms.experience import Observation, Transitions
from mjxctrl.agents.algorithms.off_policy import WithMLPCritic
from mjxctrl.agents.networks.layers import MLP, TrainState, Weights
from mjxctrl.agents.settings import (
    Count,
    NonNegative,
    Number,
)
from mjxctrl.errors import UsageError


class Learner(NamedTuple):
    policy: TrainState
    critic: TrainState
    target_policy: Weights
    target_critic: Weights
    updates: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class D4PG(WithMLPCritic):
    """The critic gives the chance that the return is each of `atoms` evenly spaced values."""

    priority_exponent: NonNegative = 0.6
    atoms: Count = 101
    least_value: Number = -150.0
    most_value: Number = 150.0
    target_period: Count = 25
    least_noise: NonNegative = 1 / 32
    most_noise: NonNegative = 1.0

    def check(self, devices: int) -> None:
        super().check(devices)
        if self.atoms < 2 or self.least_value >= self.most_value:
            raise UsageError("D4PG needs 2 atoms or more, and least_value below most_value.")

    def start(self, key: jax.Array) -> Learner:
        (policy_key, critic_key), inputs = jax.random.split(key), self.blank_inputs()
        policy = self._policy().init(policy_key, inputs[0])
        critic = self.critic(self.atoms).init(critic_key, *inputs)
        policy, critic = self.with_encoders(policy, critic, jax.random.fold_in(key, 2))
        adam = optax.adam(self.learning_rate)
        trained = TrainState.start(policy, optax.chain(optax.clip(1), adam))
        return Learner(trained, TrainState.start(critic, adam), policy, critic, jnp.int32(0))

    def act(self, policy: Weights, observation: Observation) -> jax.Array:
        return jnp.tanh(self._policy().run(*self.encode(policy, observation, is_policy=True)))

    def explore(
        self, learner: Learner, observation: Observation, noise: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Each environment has its own scale of noise, in a geometric series."""
        rank = devices.ranks(len(noise))[:, None]
        scale = self.least_noise ** (1 - rank) * self.most_noise**rank
        action = self.act(learner.policy.weights, observation)
        return jnp.clip(action + scale * jax.random.normal(key, action.shape), -1, 1), noise

    def update(
        self, learner: Learner, batch: Transitions, importance: jax.Array, key: jax.Array
    ) -> tuple[Learner, Losses, jax.Array]:
        atoms = jnp.linspace(self.least_value, self.most_value, self.atoms)
        logits = self._logits
        target_policy = self.sharing(learner.target_policy, learner.target_critic)
        next_action = self.act(target_policy, batch.next_observation)
        chances = jax.nn.softmax(logits(learner.target_critic, batch.next_observation, next_action))
        target = project(batch.reward[:, None] + batch.discount[:, None] * atoms, chances, atoms)

        def critic_loss(critic: Weights) -> tuple[jax.Array, jax.Array]:
            predicted = jax.nn.log_softmax(logits(critic, batch.observation, batch.action))
            divergences = optax.losses.kl_divergence(predicted, target)
            return (importance * divergences).mean(), divergences

        def policy_loss(policy: Weights) -> tuple[jax.Array, None]:
            action = self.act(policy, batch.observation)
            chances = jax.nn.softmax(logits(learner.critic.weights, batch.observation, action))
            return -(chances @ atoms).mean(), None

        critic, (critic_cost, divergences) = learner.critic.minimize(critic_loss)
        policy, (policy_cost, _) = self.following(learner.policy, learner.critic).minimize(
            policy_loss
        )
        policy = self.following(policy, critic)
        target_policy, target_critic = optax.periodic_update(
            (policy.weights, critic.weights),
            (learner.target_policy, learner.target_critic),
            learner.updates + 1,
            self.target_period,
        )
        losses = {"policy_loss": policy_cost, "critic_loss": critic_cost}
        learner = Learner(policy, critic, target_policy, target_critic, learner.updates + 1)
        return learner, losses, divergences

    def _policy(self) -> MLP:
        return MLP(self.policy_widths, self.action_size)

    def _logits(self, critic: Weights, observation: Observation, action: jax.Array) -> jax.Array:
        return self.critic(self.atoms).run(*self.encode(critic, observation), action)


def project(values: jax.Array, chances: jax.Array, atoms: jax.Array) -> jax.Array:
    """Shares the chance of each value, (batch, n), between the two atoms on either side of it."""
    last = len(atoms) - 1
    place = jnp.clip((values - atoms[0]) / (atoms[-1] - atoms[0]) * last, 0, last)
    below = jnp.minimum(place.astype(int), last - 1)
    upper = chances * (place - below)
    rows, projected = jnp.arange(len(values))[:, None], jnp.zeros((len(values), len(atoms)))
    return projected.at[rows, below].add(chances - upper).at[rows, below + 1].add(upper)
