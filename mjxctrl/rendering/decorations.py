"""What may be changed in one image of MuJoCo's renderer: effects, geoms, and text on top."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import mujoco

from mjxctrl.errors import unknown

RenderFlags: TypeAlias = Mapping[str | int, bool]
"""By names such as "shadow" and "wireframe", or by members of `mujoco.mjtRndFlag`."""

_FLAGS = {
    name.removeprefix("mjRND_").lower(): int(flag)
    for name, flag in mujoco.mjtRndFlag.__members__.items()
    if name.startswith("mjRND_")
}
_FONTS = {x: getattr(mujoco.mjtFont, f"mjFONT_{x.upper()}") for x in ("normal", "shadow", "big")}
_CORNERS = {
    f"{row} {column}": getattr(mujoco.mjtGridPos, f"mjGRID_{row.upper()}{column.upper()}")
    for row in ("top", "bottom")
    for column in ("left", "right")
}


@dataclasses.dataclass
class TextOverlay:
    """Two columns of text in a corner of an image. `style` is "normal", "shadow" or "big"."""

    title: str = ""
    body: str = ""
    style: str = "normal"
    position: str = "top left"

    def __post_init__(self) -> None:
        if self.style not in _FONTS:
            raise unknown("style", self.style, _FONTS)
        if self.position not in _CORNERS:
            raise unknown("position", self.position, _CORNERS)

    def draw(self, context: mujoco.MjrContext, rect: mujoco.MjrRect) -> None:
        font, corner = _FONTS[self.style], _CORNERS[self.position]
        mujoco.mjr_overlay(font, corner, rect, self.title, self.body, context)


class Decorations(NamedTuple):
    overlays: Sequence[TextOverlay] = ()
    flags: RenderFlags | None = None
    edit: Callable[[mujoco.MjvScene], None] | None = None

    def apply(self, scene: mujoco.MjvScene) -> None:
        """All but the overlays, which are drawn after the scene."""
        for flag, is_on in (self.flags or {}).items():
            if isinstance(flag, str) and flag.lower() not in _FLAGS:
                raise unknown("render flag", flag, _FLAGS)
            scene.flags[_FLAGS[flag.lower()] if isinstance(flag, str) else int(flag)] = is_on
        if self.edit:
            self.edit(scene)


PLAIN = Decorations()
