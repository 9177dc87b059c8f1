"""The ways in to PettingZoo and Stable-Baselines3, which are imported only when asked for."""

from typing import TYPE_CHECKING

from gymnasium.vector import AutoresetMode

from mjxctrl.adapters.gym import GymnasiumEnv
from mjxctrl.adapters.gym_vector import to_gymnasium_vector
from mjxctrl.composer.environment import Environment, compiled_task, require_single_agent
from mjxctrl.errors import UsageError
from mjxctrl.rendering.renderer import camera_id

if TYPE_CHECKING:
    from mjxctrl.adapters.sb3 import Sb3VecEnv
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


def to_sb3(
    env: Environment,
    num_envs: int,
    *,
    flat_observation: bool = True,
    render_mode: str | None = None,
    camera: int | str | None = None,
    height: int = 240,
    width: int = 320,
) -> "Sb3VecEnv":
    """A Stable-Baselines3 `VecEnv` that steps all its environments in one jitted call.

    Each `info` has the task's metrics and "TimeLimit.truncated". At an episode's end it also has
    "terminal_observation", and "episode" as from a `Monitor`. The options are `to_gymnasium`'s.
    """
    require_single_agent(env, "Stable-Baselines3")
    try:
        from mjxctrl.adapters.sb3 import Sb3VecEnv
    except ModuleNotFoundError as error:
        raise UsageError(f"{error}. Install it with: pip install stable-baselines3") from None
    vector = to_gymnasium_vector(
        env,
        num_envs,
        autoreset_mode=AutoresetMode.SAME_STEP,
        flat_observation=flat_observation,
        render_mode=render_mode,
        camera=camera,
        height=height,
        width=width,
    )
    return Sb3VecEnv(vector)
