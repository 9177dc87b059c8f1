"""The way in to PettingZoo, which is imported only when it is asked for."""

from typing import TYPE_CHECKING

from mjxctrl.adapters.gym import GymnasiumEnv
from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.errors import UsageError
from mjxctrl.rendering.renderer import camera_id

if TYPE_CHECKING:
    from mjxctrl.adapters.zoo import PettingZooEnv


def to_pettingzoo(
    env: Environment,
    *,
    flat_observation: bool = True,
    render_mode: str | None = None,
    camera: int | str | None = None,
    height: int = 240,
    width: int = 320,
) -> "PettingZooEnv":
    """A `pettingzoo.ParallelEnv` of a task with players, whose agents are "player_0" and so on.

    Each agent's `info` is the task's metrics. The options are those of `to_gymnasium`.
    """
    if env.num_players is None:
        raise UsageError("PettingZoo is for tasks with players, such as soccer. Use to_gymnasium.")
    try:
        from mjxctrl.adapters.zoo import PettingZooEnv
    except ModuleNotFoundError as error:
        raise UsageError(f'{error}. Install it with: pip install "mjxctrl[pettingzoo]"') from None
    picture = {
        "camera_id": camera_id(compiled_task(env).backend.mj_model, camera),
        "height": height,
        "width": width,
    }
    return PettingZooEnv(env, GymnasiumEnv(env, False, render_mode, picture), flat_observation)
