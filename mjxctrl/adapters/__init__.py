"""Any `Env` for dm_env, Gymnasium, PettingZoo, Stable-Baselines3 or Brax, or in a window."""

from mjxctrl.adapters.brax import to_brax
from mjxctrl.adapters.dm import to_dm_env
from mjxctrl.adapters.gym import to_gymnasium
from mjxctrl.adapters.gym_vector import to_gymnasium_vector
from mjxctrl.adapters.optional import to_pettingzoo, to_sb3
from mjxctrl.adapters.viewer import view

__all__ = [
    "to_brax",
    "to_dm_env",
    "to_gymnasium",
    "to_gymnasium_vector",
    "to_pettingzoo",
    "to_sb3",
    "view",
]
