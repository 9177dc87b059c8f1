"""The engines. These are the only files that know which one runs."""

import mujoco

from mjxctrl.errors import UsageError, unknown
from mjxctrl.physics.backends import auto
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.backends.kernel import KernelBackend
from mjxctrl.physics.backends.native import NativeBackend
from mjxctrl.physics.backends.stock import StockBackend
from mjxctrl.physics.backends.tuned import TunedBackend
from mjxctrl.physics.backends.warp import WarpBackend

NAMES = ("mjx", "kernel", "mujoco", "warp", "auto")


def make_backend(
    name: str,
    model: mujoco.MjModel,
    *,
    tuned: bool = True,
    contact_slots: int | None = None,
    extra_fields: tuple[str, ...] = (),
) -> Backend:
    if name not in NAMES:
        raise unknown("backend", name, NAMES)
    if name == "mujoco":
        slots = contact_slots if "contact" in extra_fields else None
        return NativeBackend(model, slots, extra_fields)
    if contact_slots is not None and contact_slots < 1:
        raise UsageError(f"contact_slots must be 1 or more; got {contact_slots}.")
    if name == "auto" and tuned:
        return auto.choose(model, contact_slots, extra_fields)
    of_mjx = TunedBackend if tuned else StockBackend
    kinds: dict[str, type[Backend]] = {"warp": WarpBackend, "kernel": KernelBackend}
    return kinds.get(name, of_mjx)(model, contact_slots, extra_fields)
