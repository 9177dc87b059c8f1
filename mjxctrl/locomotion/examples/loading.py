"""From the name of an example to dm_control's function for it."""

from collections.abc import Callable

from mjxctrl import registry
from mjxctrl.adapters.dm import DmEnvironment, to_dm_env
from mjxctrl.adapters.seeds import Seed


def loader(name: str, module: str) -> Callable[..., DmEnvironment]:
    def load(random_state: Seed = None) -> DmEnvironment:
        """A stateful NumPy environment, on the `mujoco` backend."""
        return to_dm_env(registry.load(f"locomotion/{name}", backend="mujoco"), seed=random_state)

    load.__module__, load.__name__, load.__qualname__ = module, name, name  # For pickle.
    return load
