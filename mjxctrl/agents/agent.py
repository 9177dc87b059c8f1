"""What the training loop asks of an agent."""

import abc
import dataclasses
from typing import Any

import jax

from mjxctrl.agents.experience import Steps
from mjxctrl.agents.networks import Weights
from mjxctrl.agents.normalizer import Normalizer
from mjxctrl.errors import UsageError

Learner = Any
"""An agent's own pytree of what it has learnt. Its `policy` is a `Trained`."""

Losses = dict[str, jax.Array]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Agent(abc.ABC):
    """Settings and pure functions. An agent sees normalised vectors, and acts in [-1, 1].

    An iteration takes `unroll` steps in each of `envs` environments, and then learns. The
    environments are spread over `phases` points of an episode. An agent with no replay needs
    several, or each batch shows it the same few moments and it forgets the rest.
    """

    observation_size: int
    action_size: int
    envs: int = 64
    unroll: int = 20
    phases: int = 1
    discount: float = 0.99
    normalize: bool = True

    @abc.abstractmethod
    def start(self, key: jax.Array) -> Learner: ...

    @abc.abstractmethod
    def act(self, policy: Weights, observation: jax.Array) -> jax.Array:
        """The deterministic action."""

    @abc.abstractmethod
    def explore(
        self, learner: Learner, observation: jax.Array, noise: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Actions for this device's environments, and the noise that they carry on."""

    @abc.abstractmethod
    def learn(
        self,
        learner: Learner,
        replay: Any,
        steps: Steps,
        normalizer: Normalizer,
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


def check_multiple(name: str, value: int, factor: int, of_what: str) -> None:
    if value % factor:
        raise UsageError(f"{name} must be a multiple of {factor}, {of_what}; got {value}.")
