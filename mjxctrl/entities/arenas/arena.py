"""What all arenas share: the solver's settings, the light, the sky and the ground's look."""

from collections.abc import Mapping, Sequence

import mujoco

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.entities import parts
from mjxctrl.entities.parts import Colour
from mjxctrl.errors import unknown

_BUILTIN, _MARK, _TEXTURE = mujoco.mjtBuiltin, mujoco.mjtMark, mujoco.mjtTexture
_DUSK = (0.4, 0.6, 0.8), (0, 0, 0)  # Overhead and underfoot.
_DAY = (0.35, 0.55, 0.85), (0.95, 0.95, 0.9)
_GRID = {
    "builtin": _BUILTIN.mjBUILTIN_CHECKER, "rgb1": (0.2, 0.3, 0.4), "rgb2": (0.1, 0.2, 0.3),
    "mark": _MARK.mjMARK_EDGE, "markrgb": (0.8, 0.8, 0.8),
}  # fmt: skip
_GRASS = {
    "builtin": _BUILTIN.mjBUILTIN_CHECKER, "rgb1": (0.25, 0.38, 0.13), "rgb2": (0.23, 0.35, 0.12),
    "mark": _MARK.mjMARK_RANDOM, "markrgb": (0.36, 0.47, 0.2), "random": 0.3,
}  # fmt: skip
_LOOKS: dict[str, tuple[tuple[Colour, Colour], Mapping[str, object] | None]] = {
    "plain": (_DUSK, None),
    "grid": (_DUSK, _GRID),
    "grass": (_DAY, _GRASS),
}


class Arena(Entity):
    """The root of a scene. Subclasses add the ground, with the material "ground".

    Args:
      name: Of the model.
      look: "plain", "grid" or "grass".
      extent: About how large it is, in metres, which sets the cameras' clipping planes.
      center: Where the free camera looks.

    Attributes:
      ground_geoms: What only a walker's feet may touch.
    """

    def __init__(
        self,
        name: str = "arena",
        *,
        look: str = "plain",
        extent: float = 10.0,
        center: Sequence[float] = (0, 0, 0),
    ):
        super().__init__(mjcf.Model(name))
        self.ground_geoms: list[mujoco.MjsGeom] = []
        spec = self.model.spec
        use_composer_physics(spec)
        spec.stat.extent, spec.stat.center, spec.visual.map.znear = extent, center, 0.00025
        light = spec.visual.headlight
        light.ambient, light.diffuse, light.specular = [0.4] * 3, [0.8] * 3, [0.1] * 3
        _add_look(spec, look)


def use_composer_physics(spec: mujoco.MjSpec) -> None:
    """The settings under which dm_control runs all its composed tasks."""
    spec.compiler.degree = False
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-5, 1e-11
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.noslip_iterations, spec.option.noslip_tolerance = 5, 0


def _add_look(spec: mujoco.MjSpec, look: str) -> None:
    if look not in _LOOKS:
        raise unknown("look", look, _LOOKS)
    (overhead, underfoot), ground = _LOOKS[look]
    spec.add_texture(
        name="sky", type=_TEXTURE.mjTEXTURE_SKYBOX, builtin=_BUILTIN.mjBUILTIN_GRADIENT,
        rgb1=overhead, rgb2=underfoot, width=100, height=600,
    )  # fmt: skip
    if ground:
        flat = {"type": _TEXTURE.mjTEXTURE_2D, "width": 200, "height": 200}
        parts.textured(spec, "ground", texuniform=True, **flat, **ground).texrepeat = (2, 2)
    else:
        spec.add_material(name="ground", rgba=(0.5, 0.5, 0.5, 1))
