"""What the off-policy agents share: many updates an iteration, on batches from a replay."""

import abc
import dataclasses
from typing import Annotated, Any

import jax
import jax.numpy as jnp

from mjxctrl.agents import devices
from mjxctrl.agents.algorithms.agent import Agent, Learner, Losses, check_multiple
from mjxctrl.agents.algorithms.experience import Steps, Transitions, at, transitions
from mjxctrl.agents.algorithms.replay import Replay
from mjxctrl.agents.networks.layers import MLP
from mjxctrl.agents.networks.normalizer import AnyNormalizer
from mjxctrl.agents.settings import (
    Count,
    CountOrZero,
    NonNegative,
    Switch,
    Widths,
    whole,
)
from mjxctrl.errors import UsageError


@dataclasses.dataclass(frozen=True, kw_only=True)
class OffPolicy(Agent):
    unroll: Count = 10
    updates: Count = 20
    batch_size: Count = 256
    replay_size: Annotated[int, whole(1, 10**12)] = 1_000_000
    warmup_steps: CountOrZero = 10_000
    return_steps: Annotated[int, whole(1, 100)] = 3
    priority_exponent: NonNegative = 0.0
    importance_exponent: NonNegative = 0.4
    policy_widths: Widths = (128, 128)
    critic_widths: Widths = (128, 128)
    learning_rate: NonNegative = 1e-3

    @abc.abstractmethod
    def update(
        self, learner: Learner, batch: Transitions, importance: jax.Array, key: jax.Array
    ) -> tuple[Learner, Losses, jax.Array]:
        """One step of every network. Also gives the critic's loss on each transition."""

    def blank_inputs(self) -> tuple[jax.Array, jax.Array]:
        return self.blank_input(), jnp.zeros(self.action_size)

    def check(self, devices: int) -> None:
        check_multiple("batch_size", self.batch_size, devices, "the number of devices")
        earlier = self._history - 1
        if self.replay_size < (least := self.envs * (self.unroll + self.return_steps + earlier)):
            frames = " + frames - 1" if earlier else ""
            raise UsageError(
                f"replay_size must be at least {least}, which is envs times (unroll + "
                f"return_steps{frames}); got {self.replay_size}."
            )

    def empty_replay(self, example: Steps) -> Replay:
        return Replay.empty(example, -(-self.replay_size // self.envs), self._history)

    def batch_bytes(self) -> int:
        transition = 2 * self.observation_size + self.action_size + 2
        vectors = 4 * (self.updates * transition + sum(self.critic_widths))
        return self.batch_size * (vectors + (self.encoder.working_bytes() if self.encoder else 0))

    def learn(
        self,
        learner: Learner,
        replay: Replay,
        steps: Steps,
        normalizer: AnyNormalizer,
        time: jax.Array,
        key: jax.Array,
    ) -> tuple[Learner, Replay, Losses]:
        replay = replay.add(at(steps, slice(-1)), time, self.return_steps, self._history)
        sample_key, update_key = jax.random.split(key)
        shape = self.updates, devices.share(self.batch_size)
        sample = replay.sample(sample_key, shape, self.return_steps, self._history)
        batches = transitions(sample.windows, self.discount)
        if not self.encoder:
            batches = batches._replace(
                observation=normalizer(batches.observation),
                next_observation=normalizer(batches.next_observation),
            )
        # Rounding, or an empty replay, can still draw a step of priority 0.
        importance = jnp.where(sample.priorities > 0, sample.priorities, jnp.inf)
        least = importance.min(1, keepdims=True)
        importance = jnp.where(
            sample.priorities > 0, (least / importance) ** self.importance_exponent, 0
        )

        def update(learner: Learner, inputs: Any) -> tuple[Learner, Any]:
            batch, importance, key = inputs
            if self.encoder:  # Here, so that one batch of images is held at a time.
                key, *shift_keys = jax.random.split(key, 3)
                ends = map(replay.with_pixels, (batch.observation, batch.next_observation))
                seen, reached = map(self.encoder.shift, map(normalizer, ends), shift_keys)
                batch = batch._replace(observation=seen, next_observation=reached)
            learner, *results = self.update(learner, batch, importance, key)
            return learner, results

        def train() -> tuple[Learner, Any]:
            keys = jax.random.split(update_key, self.updates)
            return jax.lax.scan(update, learner, (batches, importance, keys))

        def wait() -> tuple[Learner, Any]:
            return learner, jax.tree.map(jnp.zeros_like, jax.eval_shape(train)[1])

        is_warm = time >= max(self.warmup_steps // self.envs, self.return_steps)
        learner, (losses, errors) = jax.lax.cond(is_warm, train, wait)
        if self.priority_exponent:
            priorities = jnp.maximum(errors, 1e-6) ** self.priority_exponent
            replay = replay.reprioritize(sample, jnp.where(is_warm, priorities, sample.priorities))
        return learner, replay, jax.tree.map(jnp.mean, losses)

    @property
    def _history(self) -> int:
        return self.encoder.history if self.encoder else 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class WithMLPCritic(OffPolicy):
    layer_norm: Switch = True
    action_layer: CountOrZero = 0

    def critic(self, outputs: int = 1) -> MLP:
        return MLP(self.critic_widths, outputs, self.layer_norm, self.action_layer)
