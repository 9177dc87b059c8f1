"""Stands in for `dm_control.viewer`."""

from collections.abc import Callable

import dm_env
import numpy as np
from numpy.typing import ArrayLike

from mjxctrl import errors
from mjxctrl.adapters.viewer import play
from mjxctrl.errors import UsageError

__all__ = ["launch"]


def launch(
    environment_loader: dm_env.Environment | Callable[[], dm_env.Environment],
    policy: Callable[[dm_env.TimeStep], ArrayLike] | None = None,
    title: str | None = None,
    width: int | None = None,
    height: int | None = None,
) -> None:
    """Runs a stateful environment in MuJoCo's viewer, with the keys of `adapters.view`.

    Args:
      environment_loader: An environment such as `suite.load` gives, wrapped or not, or a function
        that returns one.
      policy: Gives an action for a time step. By default it is the middle of the action's range.
      title: Is shown in a corner.
      width: Only gives a warning, since MuJoCo's viewer chooses its own size.
      height: Likewise.
    """
    env = environment_loader() if callable(environment_loader) else environment_loader
    if not hasattr(env, "physics"):
        raise UsageError(
            f"launch takes a stateful environment with a physics, as from suite.load; got "
            f"{type(env).__name__}. For an Env, use mjxctrl.adapters.view."
        )
    if width or height:
        errors.warn("MuJoCo's viewer chooses the size of its window. Resize it with the mouse.")
    spec = env.action_spec()
    middle = [_middle(x) for x in spec] if isinstance(spec, list) else _middle(spec)

    def step(before: dm_env.TimeStep) -> dm_env.TimeStep:
        return env.step(policy(before) if policy else middle)

    play(env.physics, env.control_timestep(), env.reset, step, -1, title)


def _middle(spec: dm_env.specs.BoundedArray) -> np.ndarray:
    return np.full(spec.shape, (spec.minimum + spec.maximum) / 2, spec.dtype)
