"""Registers every task with Gymnasium: "walker/walk" is "mjxctrl/walker-walk-v0"."""

from collections.abc import Callable
from typing import Any

import gymnasium

from mjxctrl import registry
from mjxctrl.adapters import spaces, to_gymnasium, to_gymnasium_vector


def register(*names: str) -> None:
    for name in names:
        gymnasium.registry.pop(own := f"mjxctrl/{name.replace('/', '-')}-v0", None)
        gymnasium.register(
            own,
            entry_point=f"{__name__}:make",
            vector_entry_point=f"{__name__}:make_vec",
            kwargs={"name": name},
        )


def make(name: str, backend: str = "mujoco", **options: Any) -> gymnasium.Env[Any, Any]:
    adapter_options = _take_for(to_gymnasium, options)
    return to_gymnasium(registry.load(name, backend=backend, **options), **adapter_options)


def make_vec(name: str, num_envs: int, **options: Any) -> gymnasium.vector.VectorEnv[Any, Any, Any]:
    adapter_options = _take_for(to_gymnasium_vector, options)
    return to_gymnasium_vector(registry.load(name, **options), num_envs, **adapter_options)


make.metadata = {"render_modes": spaces.RENDER_MODES}  # type: ignore[attr-defined]


def _take_for(adapter: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Removes the adapter's own options, which leaves those of `load`."""
    own = options.keys() & (adapter.__kwdefaults__ or {}).keys()
    if isinstance(options.get("camera"), bool):  # Switches the task's own camera, and names none.
        own.remove("camera")
    return {key: options.pop(key) for key in own}
