"""Asynchronous advantage actor-critic (Mnih et al. 2016, arXiv 1602.01783).

Each worker acts, and computes its gradient, with its own copy of the weights. The gradients are
applied to the shared weights one after another, and a worker takes a new copy right after its own.
So every gradient is `workers` - 1 steps stale, as with threads that all run at the same pace.
"""

import dataclasses
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mjxctrl.agents.algorithms.agent import Losses, check_multiple
from mjxctrl.agents.algorithms.experience import Steps, advantages, masked_mean
from mjxctrl.agents.algorithms.on_policy import OnPolicy
from mjxctrl.agents.networks.layers import MLP, Gaussian, TrainState, Weights
from mjxctrl.agents.networks.normalizer import Normalizer
from mjxctrl.agents.settings import (
    Count,
    NonNegative,
    Widths,
    whole,
)
from mjxctrl.errors import UsageError


class Learner(NamedTuple):
    policy: TrainState  # With the value as one more output.
    copies: Weights  # (workers, ...)


@dataclasses.dataclass(frozen=True, kw_only=True)
class A3C(OnPolicy):
    unroll: Count = 50
    workers: Annotated[int, whole(1, 1024)] = 8
    widths: Widths = (128, 128)
    epsilon: NonNegative = 1e-4
    entropy_weight: NonNegative = 1e-3

    def check(self, devices: int) -> None:
        if self.encoder:
            raise UsageError("A3C does not learn from pixels. Choose ddpg, d4pg, ppo or sac.")
        check_multiple("envs", self.envs, devices * self.workers, "workers times devices")

    def start(self, key: jax.Array) -> Learner:
        weights = self._network().init(key, jnp.zeros(self.observation_size))
        optimizer = optax.rmsprop(self.schedule(self.workers), decay=0.99, eps=self.epsilon)
        copies = jax.tree.map(lambda x: jnp.stack([x] * self.workers), weights)
        return Learner(TrainState.start(weights, optimizer), copies)

    def act(self, policy: Weights, observation: jax.Array) -> jax.Array:
        return self._outputs(policy, observation)[0].mean

    def explore(
        self, learner: Learner, observation: jax.Array, noise: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        by_worker = observation.reshape(self.workers, -1, self.observation_size)
        gaussian, _ = jax.vmap(self._outputs)(learner.copies, by_worker)
        return gaussian.sample(key).reshape(noise.shape), noise

    def learn(
        self,
        learner: Learner,
        replay: Any,
        steps: Steps,
        normalizer: Normalizer,
        time: jax.Array,
        key: jax.Array,
    ) -> tuple[Learner, Any, Losses]:
        def take_turn(shared: TrainState, worker: tuple[Weights, Steps]) -> tuple[TrainState, Any]:
            gradient, losses = jax.grad(self.loss, has_aux=True)(*worker)
            shared = shared.apply(gradient)
            return shared, (shared.weights, losses)

        steps = steps._replace(observation=normalizer(steps.observation))
        by_worker = jax.tree.map(lambda x: jnp.stack(jnp.split(x, self.workers, 1)), steps)
        turns = learner.copies, by_worker
        shared, (copies, losses) = jax.lax.scan(take_turn, learner.policy, turns)
        return Learner(shared, copies), replay, jax.tree.map(jnp.mean, losses)

    def loss(self, weights: Weights, steps: Steps) -> tuple[jax.Array, Losses]:
        """Summed over the unroll, as in the paper, and averaged over the worker's environments."""
        gaussian, values = self._outputs(weights, steps.observation)
        fixed_values, usable = jax.lax.stop_gradient(values), ~steps.last[:-1]
        steps = steps._replace(reward=self.reward_scale * steps.reward)
        gains = advantages(steps, fixed_values, self.discount, trace_decay=1)
        policy_loss = -masked_mean(gaussian.log_prob(steps.action)[:-1] * gains, usable)
        critic_loss = masked_mean((values[:-1] - fixed_values[:-1] - gains) ** 2 / 2, usable)
        entropy = masked_mean(gaussian.entropy()[:-1], usable)
        total = self.unroll * (policy_loss + critic_loss - self.entropy_weight * entropy)
        return total, {"policy_loss": policy_loss, "critic_loss": critic_loss, "entropy": entropy}

    def _network(self) -> MLP:
        return MLP(self.widths, 2 * self.action_size + 1)

    def _outputs(self, weights: Weights, observation: jax.Array) -> tuple[Gaussian, jax.Array]:
        outputs = self._network().run(weights, observation)
        mean, scale = jnp.split(outputs[..., :-1], 2, -1)
        return Gaussian(jnp.tanh(mean), 0.01 + 2 * jax.nn.sigmoid(scale)), outputs[..., -1]
