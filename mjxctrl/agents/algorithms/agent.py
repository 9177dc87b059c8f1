"""What the training loop asks of an agent."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from mjxctrl.agents.algorithms.experience import Observation, Steps
from mjxctrl.agents.networks.encoder import Encoder
from mjxctrl.agents.networks.layers import TrainState, Weights
from mjxctrl.agents.networks.normalizer import AnyNormalizer, Normalizer, PixelNormalizer
from mjxctrl.agents.settings import (
    Count,
    Fraction,
    Switch,
)
from mjxctrl.errors import UsageError

Learner = Any
"""An agent's own pytree of what it has learnt. Its `policy` is a `TrainState`."""

Losses = dict[str, jax.Array]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Agent(abc.ABC):
    """Settings and pure functions. An agent sees normalised vectors, and acts in [-1, 1].

    An iteration takes `unroll` steps in each of `envs` environments, and then learns. The
    environments are spread over `phases` points of an episode. An agent with no replay needs
    several, or each batch shows it the same few moments and it forgets the rest.

    An agent with an `encoder` sees pixels too, and `observation_size` counts its other features.
    """

    observation_size: int
    action_size: int
    encoder: Encoder | None = None
    envs: Count = 64
    unroll: Count = 20
    phases: Count = 1
    discount: Fraction = 0.99
    normalize: Switch = True

    @abc.abstractmethod
    def start(self, key: jax.Array) -> Learner: ...

    @abc.abstractmethod
    def act(self, policy: Weights, observation: Observation) -> jax.Array:
        """The deterministic action."""

    @abc.abstractmethod
    def explore(
        self, learner: Learner, observation: Observation, noise: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Actions for this device's environments, and the noise that they carry on."""

    @abc.abstractmethod
    def learn(
        self,
        learner: Learner,
        replay: Any,
        steps: Steps,
        normalizer: AnyNormalizer,
        time: jax.Array,
        key: jax.Array,
    ) -> tuple[Learner, Any, Losses]:
        """Learns from `unroll` + 1 raw steps, after `time` earlier ones in each environment."""

    @abc.abstractmethod
    def check(self, devices: int) -> None:
        """Refuses settings that do not fit together."""

    def empty_replay(self, example: Steps) -> Any:
        return ()

    def batch_bytes(self) -> int:
        """The least that an iteration's batches take, beside the unroll itself."""
        return 0

    def new_normalizer(self) -> AnyNormalizer:
        if self.encoder:
            return PixelNormalizer.identity(self.observation_size, self.encoder.shape[1:])
        return Normalizer.identity(self.observation_size)

    def blank_input(self) -> jax.Array:
        """Like the vectors that `encode` gives."""
        return jnp.zeros(self.observation_size + (self.encoder.encoded_size if self.encoder else 0))

    def with_encoders(
        self, policy: Weights, critic: Weights, key: jax.Array
    ) -> tuple[Weights, Weights]:
        """Puts a new encoder before each network, if the agent sees pixels."""
        if not self.encoder:
            return policy, critic
        policy_key, critic_key = jax.random.split(key)
        critic = self.encoder.attach(critic, critic_key)
        return self.sharing(self.encoder.attach(policy, policy_key), critic), critic

    def encode(
        self, weights: Weights, observation: Observation, *, is_policy: bool = False
    ) -> tuple[Weights, jax.Array]:
        """The weights of the network that follows the encoder, and the vector that it takes."""
        if not self.encoder:
            return weights, observation
        return weights["head"], self.encoder(weights, observation, is_policy)

    def sharing(self, policy: Weights, critic: Weights) -> Weights:
        """The policy with the critic's convolutions, if it shares them.

        An update shares before it starts, too. XLA then sees that the two networks convolve the
        same images with the same weights, and does so once.
        """
        if not (self.encoder and self.encoder.shared_convolutions):
            return policy
        return policy | {"convolutions": critic["convolutions"]}

    def following(self, policy: TrainState, critic: TrainState) -> TrainState:
        """`sharing`, for weights that are being trained."""
        return policy.replace(weights=self.sharing(policy.weights, critic.weights))


def falling_rate(first: float, final: float, updates: int) -> optax.Schedule:
    """A learning rate that falls linearly over so many updates; with 0, it stays at the first."""
    return optax.linear_schedule(first, final, min(updates, 2**31 - 1))


def check_multiple(name: str, value: int, factor: int, of_what: str) -> None:
    if value % factor:
        raise UsageError(f"{name} must be a multiple of {factor}, {of_what}; got {value}.")
