"""The engines. These are the only files that know which one runs."""

import mujoco

from mjxctrl.errors import unknown
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.backends.native import NativeBackend
from mjxctrl.physics.backends.stock import StockBackend
from mjxctrl.physics.backends.tuned import TunedBackend

NAMES = ("mjx", "mujoco")


def make_backend(
    name: str, model: mujoco.MjModel, *, tuned: bool = True, contact_slots: int | None = None
) -> Backend:
    if name not in NAMES:
        raise unknown("backend", name, NAMES)
    if name == "mujoco":
        return NativeBackend(model)
    return TunedBackend(model, contact_slots) if tuned else StockBackend(model)
