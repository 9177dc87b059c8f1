"""Stands in for `dm_control.suite.acrobot`."""

import math

import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.suite.loading import loader
from mjxctrl.tasks.suite.acrobot import SwingUp

__all__ = ["Physics", "SwingUp", "swingup", "swingup_sparse"]

_ARMS = ["upper_arm", "lower_arm"]


class Physics(MutablePhysics):
    def horizontal(self) -> np.ndarray:
        """The sine of each arm's angle from upright."""
        return self.named.data.xmat[_ARMS, "xz"]

    def vertical(self) -> np.ndarray:
        """The cosine."""
        return self.named.data.xmat[_ARMS, "zz"]

    def orientations(self) -> np.ndarray:
        return np.append(self.horizontal(), self.vertical())

    def to_target(self) -> float:
        return math.dist(*self.named.data.site_xpos[["tip", "target"]])


swingup = loader("acrobot/swingup", Physics)
swingup_sparse = loader("acrobot/swingup_sparse", Physics)
