"""Stands in for `dm_control.locomotion.soccer`."""

import enum

from mjxctrl import registry
from mjxctrl.adapters.dm import DmEnvironment, to_dm_env
from mjxctrl.adapters.seeds import Seed
from mjxctrl.entities.mocap import downloads
from mjxctrl.errors import unknown
from mjxctrl.tasks.soccer.camera import TrackingCamera

__all__ = ["TrackingCamera", "WalkerType", "load"]


class WalkerType(enum.Enum):
    BOXHEAD = 0
    ANT = 1
    HUMANOID = 2


def load(
    team_size: int,
    time_limit: float = 45.0,
    random_state: Seed = None,
    disable_walker_contacts: bool = False,
    enable_field_box: bool = False,
    keep_aspect_ratio: bool = False,
    terminate_on_goal: bool = True,
    walker_type: WalkerType = WalkerType.BOXHEAD,
) -> DmEnvironment:
    """A stateful match on the `mujoco` backend. Actions and all results are lists, by player.

    Humanoids start in poses from dm_control's motion capture if that has been downloaded, and
    otherwise upright.
    """
    if not isinstance(walker_type, WalkerType):
        raise unknown("walker_type", walker_type, map(str, WalkerType))
    clips = downloads.find(2019) if walker_type is WalkerType.HUMANOID else None
    env = registry.load(
        f"soccer/{walker_type.name.lower()}",
        backend="mujoco",
        time_limit=time_limit,
        team_size=team_size,
        disable_walker_contacts=disable_walker_contacts,
        enable_field_box=enable_field_box,
        keep_aspect_ratio=keep_aspect_ratio,
        terminate_on_goal=terminate_on_goal,
        **{"clips": clips} if clips else {},  # type: ignore[arg-type]
    )
    return to_dm_env(env, seed=random_state)
