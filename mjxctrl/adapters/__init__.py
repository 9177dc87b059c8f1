"""Any `Env` as a dm_env, Gymnasium or PettingZoo environment, or in a window."""

from mjxctrl.adapters.dm import to_dm_env
from mjxctrl.adapters.gym import to_gymnasium
from mjxctrl.adapters.gym_vector import to_gymnasium_vector
from mjxctrl.adapters.parallel import to_pettingzoo
from mjxctrl.adapters.viewer import view

__all__ = ["to_dm_env", "to_gymnasium", "to_gymnasium_vector", "to_pettingzoo", "view"]
