"""What belongs to one of MuJoCo's own objects, which take no attributes and do not know their spec.

These two tables are all that `mjcf` keeps outside a `Model`. An entry lasts as long as its owner.
"""

import dataclasses
import weakref
from collections.abc import Callable
from typing import NamedTuple

import mujoco

from mjxctrl.mjcf.elements import Element


class Scene(NamedTuple):
    """A composed model's own name, and those of its elements."""

    name: str
    names: frozenset[str]


@dataclasses.dataclass
class SpecRecord:
    """It holds no handle, since a handle would keep the spec alive for ever."""

    part: Callable[[], object]  # A weak reference to the spec's `Part`.
    namespaces: dict[Scene, list[str]] = dataclasses.field(default_factory=dict)


RECORDS: weakref.WeakKeyDictionary[mujoco.MjSpec, SpecRecord] = weakref.WeakKeyDictionary()
_SPECS: weakref.WeakKeyDictionary[Element, mujoco.MjSpec] = weakref.WeakKeyDictionary()


def held(element: Element, spec: mujoco.MjSpec) -> Element:
    """Keeps `spec` alive as long as `element`. A handle from a list such as `geoms` does not."""
    _SPECS[element] = spec
    return element
