"""An actuator's own armature and damping, which its joint or tendon feels times gear²."""

import numpy as np

from mjxctrl.physics.engine.math.arrays import sparse_product
from mjxctrl.physics.engine.model import Model, may_be_nonzero
from mjxctrl.physics.fields import Array


def on_dofs(m: Model, by_actuator: Array) -> Array:
    return _summed(m, m.tree.driven_dofs, by_actuator)


def on_tendons(m: Model, by_actuator: Array) -> Array:
    return _summed(m, m.tree.driven_tendons, by_actuator)


def _summed(m: Model, drives: np.ndarray, by_actuator: Array) -> Array:
    if not may_be_nonzero(by_actuator):
        return np.zeros((len(drives), 1))
    return sparse_product(drives[..., None], drives, by_actuator * m.actuator_gear[:, 0] ** 2)
