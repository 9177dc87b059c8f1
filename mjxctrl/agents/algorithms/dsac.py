"""Distributional soft actor-critic, made to learn the most in a given time on a CPU.

It is SAC with what recent agents agree on:

- The critic gives the chance that the value lies in each of some bins, and learns by cross-entropy
  from a Gaussian around its target (HL-Gauss: Farebrother et al. 2024, arXiv 2403.03950).
- The bins span the discounted returns seen so far, so the scale of the rewards does not matter.
  There is one critic (SimbaV2: Lee et al. 2025, arXiv 2502.15280).
- The networks are normalised residual blocks, with weight decay (SimBa: Lee et al. 2024, arXiv
  2410.09754).
- Returns sum several steps, and the noise of exploration persists for several.
- Steps are replayed by the error of their value (Schaul et al. 2016, arXiv 1511.05952).

One action changes the value very little, so the policy improves only as fast as the critic becomes
exact. For that, the optimiser is SOAP, and the networks are deep and narrow, with squared units.

A policy can come to rely on its noise, as a fish does to beat its tail, and then stall when it is
scored without any. So the noise of every action is annealed, though not that of the entropy.

The value is of the rewards alone. Entropy enters only the policy's loss.
"""

import dataclasses
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mjxctrl.agents import devices
from mjxctrl.agents.algorithms.agent import Losses, falling_rate
from mjxctrl.agents.algorithms.experience import Observation, Steps, Transitions, at
from mjxctrl.agents.algorithms.off_policy import OffPolicy
from mjxctrl.agents.algorithms.replay import Replay
from mjxctrl.agents.networks.layers import Gaussian, ResidualMLP, TrainState, Weights
from mjxctrl.agents.networks.normalizer import AnyNormalizer
from mjxctrl.agents.networks.soap import scale_by_soap
from mjxctrl.agents.settings import Count, Fraction, NonNegative, Number, Widths, real, whole

_LOG_SCALES = -5, 1
_SPREAD = 0.75  # Of the Gaussian around a target, in bins.
_MARGIN = 0.15  # How far the bins reach beyond the returns seen, as a share of their range.
_LEAST_RANGE = 1e-6
_LEAST_ERROR = 1e-3  # So that a step whose value is exact is still replayed.


class Learner(NamedTuple):
    policy: TrainState
    critic: TrainState
    log_temperature: TrainState
    target_critic: Weights
    least_return: jax.Array
    most_return: jax.Array
    updates: jax.Array  # So far.


@dataclasses.dataclass(frozen=True, kw_only=True)
class DSAC(OffPolicy):
    """Values are in units of the range of the returns, from 0 to 1, and so is the temperature."""

    unroll: Count = 20
    updates: Count = 32
    return_steps: Annotated[int, whole(1, 100)] = 3
    priority_exponent: NonNegative = 0.8
    importance_exponent: NonNegative = 0.0
    policy_widths: Widths = (64, 64, 64)
    critic_widths: Widths = (64, 128, 128, 128)
    learning_rate: NonNegative = 2e-3
    bins: Annotated[int, whole(16, 10_000)] = 48
    target_rate: Fraction = 0.02
    final_learning_rate: NonNegative = 1e-4
    final_noise: Fraction = 0.02  # As a share of the policy's own scale.
    # In which the learning rate and the noise fall to their final values; 0 keeps the first.
    decay_steps: Annotated[int, whole(0, 10**12)] = 0
    weight_decay: NonNegative = 0.05
    # Updates from one of SOAP's eigendecompositions to the next.
    basis_period: Count = 80
    first_temperature: NonNegative = 1e-3
    entropy_per_action: Number = -0.5
    # The noise is white in the first environment, and lasts about this long in the last.
    noise_steps: Annotated[float, real(1)] = 16.0

    def start(self, key: jax.Array) -> Learner:
        policy_key, critic_key, encoder_key = jax.random.split(key, 3)
        seen, action = self.blank_inputs()
        policy = self._policy().init(policy_key, seen)
        critic = self._critic().init(critic_key, seen, action)
        policy, critic = self.with_encoders(policy, critic, encoder_key)
        rate = self._falling(self.learning_rate, self.final_learning_rate)
        soap = optax.chain(
            scale_by_soap(self.basis_period),
            optax.add_decayed_weights(self.weight_decay),
            optax.scale_by_learning_rate(rate),
        )
        log_temperature = jnp.log(jnp.array(self.first_temperature, float))
        return Learner(
            TrainState.start(policy, soap),
            TrainState.start(critic, soap),
            TrainState.start(log_temperature, optax.adam(rate)),
            target_critic=critic,
            least_return=jnp.zeros(()),
            most_return=jnp.zeros(()),
            updates=jnp.zeros((), jnp.int32),
        )

    def empty_replay(self, example: Steps) -> Replay:
        return super().empty_replay(example)._replace(returns=jnp.zeros_like(example.reward))

    def act(self, policy: Weights, observation: Observation) -> jax.Array:
        return jnp.tanh(self._unsquashed(*self.encode(policy, observation, is_policy=True)).mean)

    def explore(
        self, learner: Learner, observation: Observation, noise: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The noise is an Ornstein-Uhlenbeck process of unit variance."""
        kept = 1 - self.noise_steps ** -devices.ranks(len(noise))[:, None]
        noise = kept * noise + jnp.sqrt(1 - kept**2) * jax.random.normal(key, noise.shape)
        inputs = self.encode(learner.policy.weights, observation, is_policy=True)
        mean, scale = self._annealed(self._unsquashed(*inputs), learner)
        return jnp.tanh(mean + scale * noise), noise

    def learn(
        self,
        learner: Learner,
        replay: Replay,
        steps: Steps,
        normalizer: AnyNormalizer,
        time: jax.Array,
        key: jax.Array,
    ) -> tuple[Learner, Replay, Losses]:
        def add(so_far: jax.Array, step: Steps) -> tuple[jax.Array, jax.Array]:
            so_far = self.discount * so_far + step.reward
            return jnp.where(step.last, 0, so_far), so_far

        assert replay.returns is not None
        carried, returns = jax.lax.scan(add, replay.returns, at(steps, slice(1, None)))
        learner = learner._replace(
            least_return=jax.lax.pmin(returns.min(initial=learner.least_return), devices.AXIS),
            most_return=jax.lax.pmax(returns.max(initial=learner.most_return), devices.AXIS),
        )
        replay = replay._replace(returns=carried)
        return super().learn(learner, replay, steps, normalizer, time, key)

    def update(
        self, learner: Learner, batch: Transitions, importance: jax.Array, key: jax.Array
    ) -> tuple[Learner, Losses, jax.Array]:
        next_key, policy_key = jax.random.split(key)
        temperature = jnp.exp(learner.log_temperature.weights)
        policy = self.following(learner.policy, learner.critic)
        least = learner.least_return
        unit = jnp.maximum(learner.most_return - least, _LEAST_RANGE)

        inputs = self.encode(policy.weights, batch.next_observation, is_policy=True)
        next_action = jnp.tanh(self._annealed(self._unsquashed(*inputs), learner).sample(next_key))
        target_critic = self.sharing(learner.target_critic, learner.critic.weights)
        next_value = self._value(*self.encode(target_critic, batch.next_observation), next_action)
        target = (batch.reward + batch.discount * (least + unit * next_value) - least) / unit
        chances = self._spread(target)

        def critic_loss(critic: Weights) -> tuple[jax.Array, jax.Array]:
            logits = self._critic().run(*self.encode(critic, batch.observation), batch.action)
            errors = jnp.abs(self._mean(jax.nn.softmax(logits) - chances))
            return (importance * optax.softmax_cross_entropy(logits, chances)).mean(), errors

        def policy_loss(policy: Weights) -> tuple[jax.Array, jax.Array]:
            """On half of the batch, which saves as much as skipping every other update."""
            half = slice(0, None, 2)
            policy, seen = self.encode(policy, batch.observation, is_policy=True)
            unsquashed = self._unsquashed(policy, seen[half])
            _, log_prob = unsquashed.squashed_sample(policy_key)
            action = jnp.tanh(self._annealed(unsquashed, learner).sample(policy_key))
            critic, seen = self.encode(learner.critic.weights, batch.observation)
            value = self._value(critic, seen[half], action)
            return (temperature * log_prob - value).mean(), -log_prob.mean()

        critic, (critic_cost, errors) = learner.critic.minimize(critic_loss)
        policy, (policy_cost, entropy) = policy.minimize(policy_loss)
        excess_entropy = entropy - self.entropy_per_action * self.action_size
        learner = learner._replace(
            policy=self.following(policy, critic),
            critic=critic,
            log_temperature=learner.log_temperature.apply(temperature * excess_entropy),
            target_critic=optax.incremental_update(
                critic.weights, learner.target_critic, self.target_rate
            ),
            updates=learner.updates + 1,
        )
        losses = {
            "policy_loss": policy_cost,
            "critic_loss": critic_cost,
            "entropy": entropy,
            "temperature": temperature,
        }
        return learner, losses, errors + _LEAST_ERROR

    def _policy(self) -> ResidualMLP:
        return ResidualMLP(self.policy_widths, 2 * self.action_size)

    def _critic(self) -> ResidualMLP:
        return ResidualMLP(self.critic_widths, self.bins)

    def _unsquashed(self, policy: Weights, seen: jax.Array) -> Gaussian:
        mean, unbounded = jnp.split(self._policy().run(policy, seen), 2, -1)
        least, most = _LOG_SCALES
        return Gaussian(mean, jnp.exp(least + (most - least) * jax.nn.sigmoid(unbounded + 1.5)))

    def _annealed(self, unsquashed: Gaussian, learner: Learner) -> Gaussian:
        share = self._falling(1.0, self.final_noise)(learner.updates)
        return Gaussian(unsquashed.mean, share * unsquashed.scale)

    def _falling(self, first: float, final: float) -> optax.Schedule:
        updates = self.decay_steps * self.updates // (self.envs * self.unroll)
        return falling_rate(first, final, updates)

    def _edges(self) -> jax.Array:
        return jnp.linspace(-_MARGIN, 1 + _MARGIN, self.bins + 1)

    def _value(self, critic: Weights, seen: jax.Array, action: jax.Array) -> jax.Array:
        return self._mean(jax.nn.softmax(self._critic().run(critic, seen, action)))

    def _mean(self, chances: jax.Array) -> jax.Array:
        edges = self._edges()
        return (chances * (edges[:-1] + edges[1:]) / 2).sum(-1)

    def _spread(self, values: jax.Array) -> jax.Array:
        """The share of a Gaussian around each value that falls in each bin, (batch, bins)."""
        edges = self._edges()
        centres = jnp.clip(values, edges[2], edges[-3])[:, None]
        below = jax.lax.erf((edges - centres) / (2**0.5 * _SPREAD * (edges[1] - edges[0])))
        return jnp.diff(below) / (below[:, -1:] - below[:, :1])
