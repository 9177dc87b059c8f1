"""From dm_control's arguments to a stateful environment."""

from collections.abc import Callable, Mapping
from typing import TypeAlias, cast

import numpy as np

from mjxctrl import registry
from mjxctrl.adapters.dm import DmEnvironment, with_physics
from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.adapters.seeds import Seed, draw_seed, seed_data
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.errors import UsageError, check_count, unknown

Options: TypeAlias = Mapping[str, object] | None

_ENVIRONMENT_KWARGS = ("flat_observation", "control_timestep", "n_sub_steps")


def build(
    name: str,
    physics_class: type[MutablePhysics],
    task_kwargs: Options,
    environment_kwargs: Options,
    visualize_reward: bool = False,
    backend: str = "mujoco",
    pixels: Pixels | None = None,
) -> DmEnvironment:
    """See `suite.load`."""
    options = dict(task_kwargs or {})
    seed = cast(Seed, options.pop("random", None))
    environment_kwargs = environment_kwargs or cast(Options, options.pop("environment_kwargs", {}))
    for key in (environment_kwargs or {}).keys() - set(_ENVIRONMENT_KWARGS):
        raise unknown("entry of environment_kwargs", key, _ENVIRONMENT_KWARGS)
    options |= environment_kwargs or {}
    if (substeps := options.pop("n_sub_steps", None)) is not None:
        if options.get("control_timestep") is not None:
            raise UsageError("Give control_timestep or n_sub_steps, not both.")
        check_count("n_sub_steps", substeps, 1, 10**6)
        options["control_timestep"] = substeps * registry.spec(name).option.timestep
    if name.startswith("lqr/"):  # The model itself is random.
        seed = draw_seed(seed) if isinstance(seed, np.random.RandomState) else seed
        options["seed"] = int(seed_data(None)[0]) if seed is None else seed
    env = registry.load(name, backend=backend, pixels=pixels, **options)  # type: ignore[arg-type]
    return with_physics(env, seed, visualize_reward, physics_class)


def loader(
    name: str, physics_class: type[MutablePhysics], called: str | None = None, **defaults: object
) -> Callable[..., DmEnvironment]:
    """A function such as dm_control's `cartpole.swingup`."""

    def load(*, environment_kwargs: Options = None, **task_kwargs: object) -> DmEnvironment:
        """Takes `random`, `time_limit` and the task's own arguments, as `suite.load` does."""
        return build(name, physics_class, defaults | task_kwargs, environment_kwargs)

    load.__module__ = physics_class.__module__  # So that it is pickled by its name.
    load.__name__ = load.__qualname__ = called or name.partition("/")[2]
    return load
