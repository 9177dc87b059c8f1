"""A copy of a model that refuses writes, which no backend would see."""

from collections.abc import Callable

import mujoco
import numpy as np

from mjxctrl.errors import UsageError


def read_only(model: mujoco.MjModel) -> mujoco.MjModel:
    """MuJoCo's own functions take it, and `copy.copy` of it is a plain model."""
    copy = mujoco.MjModel.__new__(_Model)
    copy.__setstate__(model.__getstate__())
    return copy


class _Model(mujoco.MjModel):
    def __getattribute__(self, name: str) -> object:
        value = super().__getattribute__(name)
        return value if name.startswith("_") else _guarded(value)

    def __setattr__(self, name: str, value: object) -> None:
        raise _refusal(name)


class _Part:
    """Such as `opt`, or an element that was looked up by its name."""

    def __init__(self, part: object):
        vars(self)["_part"] = part

    def __getattr__(self, name: str) -> object:
        return _guarded(getattr(vars(self)["_part"], name))

    def __setattr__(self, name: str, value: object) -> None:
        raise _refusal(name)

    def __repr__(self) -> str:
        return repr(self._part)


def _guarded(value: object) -> object:
    if isinstance(value, np.ndarray):
        view = value.view()
        view.flags.writeable = False
        return view
    if callable(value):
        method: Callable[..., object] = value
        return lambda *args, **kwargs: _guarded(method(*args, **kwargs))
    return _Part(value) if type(value).__module__ == mujoco.MjModel.__module__ else value


def _refusal(name: str) -> UsageError:
    return UsageError(
        f"physics.mj_model is read-only, so {name} cannot be set there. Write it with "
        f"physics.named.model, or set it in the task's build()."
    )
