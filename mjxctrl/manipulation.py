"""Stands in for `dm_control.manipulation`, and has the parts for tasks of your own."""

from mjxctrl import registry
from mjxctrl.adapters.dm import DmEnvironment, to_dm_env
from mjxctrl.adapters.seeds import Seed
from mjxctrl.entities.arms.jaco import JacoArm, JacoHand
from mjxctrl.entities.props.brick import Brick
from mjxctrl.entities.props.detector import PositionDetector
from mjxctrl.entities.props.pedestal import Cradle, Pedestal
from mjxctrl.entities.props.prop import Box, Primitive
from mjxctrl.errors import unknown
from mjxctrl.tasks.manipulation.base import Manipulation

__all__ = [
    "ALL",
    "TAGS",
    "Box",
    "Brick",
    "Cradle",
    "JacoArm",
    "JacoHand",
    "Manipulation",
    "Pedestal",
    "PositionDetector",
    "Primitive",
    "get_environments_by_tag",
    "load",
]

_PREFIX = "manipulation/"

ALL = tuple(name.removeprefix(_PREFIX) for name in registry.names("manipulation"))
TAGS = ("features", "vision", "easy")


def get_environments_by_tag(tag: str) -> tuple[str, ...]:
    """The names in `ALL` with one of the `TAGS`."""
    if tag not in TAGS:
        raise unknown("tag", tag, TAGS)
    if tag == "easy":
        return tuple(name for name in ALL if name.startswith("reach_"))
    return tuple(name for name in ALL if tag in registry.tags(_PREFIX + name))


def load(environment_name: str, seed: Seed = None, *, backend: str = "mujoco") -> DmEnvironment:
    """A stateful NumPy environment of a name in `ALL`. "mujoco" is the fastest backend for one."""
    if environment_name not in ALL:
        raise unknown("manipulation task", environment_name, ALL)
    return to_dm_env(registry.load(_PREFIX + environment_name, backend=backend), seed=seed)
