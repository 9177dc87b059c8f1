"""PettingZoo's parallel interface."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from mjxctrl.adapters import spaces
from mjxctrl.adapters.gym import GymnasiumEnv
from mjxctrl.composer.environment import Environment
from mjxctrl.errors import UsageError

ByAgent = dict[str, Any]


class PettingZooEnv(ParallelEnv[str, Any, np.ndarray]):
    """Splits by agent the arrays of `whole`, which plays for all at once."""

    def __init__(self, env: Environment, whole: GymnasiumEnv, flat_observation: bool):
        self._env, self._whole, self._flat = env, whole, flat_observation
        self.physics, self.render_mode = whole.physics, whole.render_mode
        self.metadata = whole.metadata | {"name": "mjxctrl", "is_parallelizable": True}
        self.possible_agents = [f"player_{i}" for i in range(env.num_players or 0)]
        self.agents: list[str] = []
        joint = spaces.action_space(env)
        self.action_spaces = {
            agent: gymnasium.spaces.Box(joint.low[i, ...], joint.high[i, ...])
            for i, agent in enumerate(self.possible_agents)
        }
        blank = {key: spec.generate_value() for key, spec in env.observation_spec().items()}
        self.observation_spaces = {x: spaces.space_of(y) for x, y in self._split(blank).items()}

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.action_spaces[agent]

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.observation_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        observation, info = self._whole.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._split(observation), {agent: dict(info) for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not (agents := self.agents):
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset().")
        shapes = {agent: self.action_spaces[agent].shape for agent in agents}
        if not isinstance(actions, Mapping) or shapes != {x: np.shape(actions[x]) for x in actions}:
            raise UsageError(f"Give a dict with an action for each agent, of the shapes {shapes}.")
        self.agents = []  # A step that raises has ended the episode too.
        joint = np.stack([actions[agent] for agent in agents])
        observation, rewards, terminated, truncated, info = self._whole.step(joint)
        self.agents = [] if terminated or truncated else agents
        return (
            self._split(observation),
            dict(zip(agents, np.ravel(rewards).tolist(), strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            {agent: dict(info) for agent in agents},
        )

    def render(self) -> Any:
        return self._whole.render()

    def close(self) -> None:
        self._whole.close()

    def _split(self, observation: Mapping[str, Any]) -> ByAgent:
        def own(player: int) -> Any:
            rows = OrderedDict((key, x[player, ...]) for key, x in observation.items())
            return spaces.convert(np, self._env, rows, self._flat)

        return {agent: own(i) for i, agent in enumerate(self.possible_agents)}
