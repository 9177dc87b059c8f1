"""Stands in for `dm_control.suite.cartpole`."""

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.tasks.suite.cartpole import Balance

__all__ = [
    "Balance",
    "Physics",
    "balance",
    "balance_sparse",
    "swingup",
    "swingup_sparse",
    "three_poles",
    "two_poles",
]

_POLES = slice(2, None)  # The bodies after the world and the cart.


class Physics(MutablePhysics):
    def cart_position(self) -> float:
        return self.data.qpos[0]

    def angular_vel(self) -> np.ndarray:
        """Of each pole, relative to the one that it is hinged on."""
        return self.velocity()[1:]

    def pole_angle_cosine(self) -> np.ndarray:
        return self.named.data.xmat[_POLES, "zz"]

    def bounded_position(self) -> np.ndarray:
        """The cart's position, and the cosine and the sine of each pole's angle."""
        return np.append(self.cart_position(), self.named.data.xmat[_POLES, ["zz", "xz"]])


balance = loader("cartpole/balance", Physics)
balance_sparse = loader("cartpole/balance_sparse", Physics)
swingup = loader("cartpole/swingup", Physics)
swingup_sparse = loader("cartpole/swingup_sparse", Physics)
two_poles = loader("cartpole/two_poles", Physics)
three_poles = loader("cartpole/three_poles", Physics)
