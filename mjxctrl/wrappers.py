"""Pure wrappers: `FrameStack(ActionRepeat(env, 2), 3)` is an `Env` too."""

from mjxctrl.composer.wrapper import Wrapper
from mjxctrl.composer.wrappers import (
    ActionNoise,
    ActionRepeat,
    ActionScale,
    EpisodeStatistics,
    FrameStack,
)

__all__ = [
    "ActionNoise",
    "ActionRepeat",
    "ActionScale",
    "EpisodeStatistics",
    "FrameStack",
    "Wrapper",
]
