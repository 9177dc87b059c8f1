"""A3C, DDPG, D4PG, PPO, SAC and distributional SAC, for any `Env`."""

from mjxctrl.agents.policy import load_policy
from mjxctrl.agents.training.train import train
from mjxctrl.errors import TrainingError

__all__ = ["TrainingError", "load_policy", "train"]
