"""A Duplo brick, two studs by four. Nothing but contact and friction joins two of them."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import numpy.typing as npt

from mjxctrl import mjcf
from mjxctrl.entities import parts
from mjxctrl.entities.props.prop import Prop
from mjxctrl.errors import UsageError
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm

HEIGHT = 0.0192
"""Metres from one brick of a stack to the next."""

_STUD_RADIUS = 0.004647  # Sets the force that parts two bricks: a change of 1% is a large one.
_HINT_OPACITY = 0.75
_SIDES = (-1, 1)
_GRID = {
    f"{row}{column}": (side, y)
    for (row, side), (column, y) in itertools.product(
        enumerate(_SIDES), enumerate((-0.024, -0.008, 0.008, 0.024))
    )
}

# The world meets a plain block, and the hollow shell meets only other bricks' studs.
_BLOCK = {"contype": 0b011, "conaffinity": 0b010}
_SHELL = {"contype": 0b100, "conaffinity": 0b000}
_STUD = {"contype": 0b101, "conaffinity": 0b100}


class Brick(Prop):
    """Its pose is that of the middle of its underside, and its long side is along y.

    Args:
      colour: Red, green and blue, from 0 to 1.
      hint: Makes it translucent, unobserved and untouchable, to show a goal.
    """

    def __init__(self, colour: Sequence[float] = (1, 0, 0), *, hint: bool = False):
        if np.shape(colour) != (3,) or not all(0 <= x <= 1 for x in colour):
            raise UsageError(f"colour must be three numbers from 0 to 1; got {colour!r}.")
        model = mjcf.Model("duplo2x4")
        spec, body = model.spec, model.worldbody
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_MULTICCD
        parts.set_defaults(
            spec.default.geom, friction=0.35, solimp=(0.99, 0.999, 0.001), solref=(0.01, 1),
            rgba=(*colour, _HINT_OPACITY if hint else 1),
        )  # fmt: skip
        _add_geoms(body)
        outline = body.add_site(
            name="bounding_box", type=parts.BOX, size=(0.016, 0.0319, 0.012), pos=(0, 0, 0.0119),
            group=3,
        )  # fmt: skip
        self.studs, self._holes = _corners(body, "stud", 0.0238), _corners(body, "hole", 0.0046)
        super().__init__(model, outline)
        parts.sensor(spec, "force", "force", site=outline.name)
        if hint:
            self.observables.clear()
            for geom in self.geoms:
                parts.set_defaults(geom, **parts.GHOST)

    def misfit(self, physics: Physics, below: "Brick") -> jax.Array:
        """Metres from two opposite corner holes to `below`'s studs, summed. It is 0 when joined."""
        holes, studs = physics.bind(self._holes).xpos, physics.bind(below.studs).xpos
        return norm(jnp.stack([studs, studs[::-1]]) - holes).sum(-1).min()


def _corners(body: mujoco.MjsBody, name: str, height: float) -> list[mujoco.MjsSite]:
    """Marks all eight places, and returns the first and the last."""
    sites = [
        parts.marker(body, f"{name}_{place}", 0.001, pos=(0.008 * side, y, height), group=5)
        for place, (side, y) in _GRID.items()
    ]
    return [sites[0], sites[-1]]


def _add_geoms(body: mujoco.MjsBody) -> None:
    def box(name: str, pos: npt.ArrayLike, size: npt.ArrayLike, **options: object) -> None:
        body.add_geom(name=name, type=parts.BOX, pos=pos, size=size, **_SHELL | options)

    def upright(
        name: str, pos: npt.ArrayLike, radius: float, half_height: float, **options: object
    ) -> None:
        options = {"type": parts.CYLINDER} | options
        body.add_geom(name=name, pos=pos, size=(radius, half_height, 0), **options)

    box("base", (0, 0, HEIGHT / 2), (0.0159, 0.0318, HEIGHT / 2), mass=0, group=4, **_BLOCK)
    for i, side in enumerate(_SIDES):
        box(f"wall_x{i}", (0.0151 * side, 0, 0.0088), (0.0008, 0.0302, 0.0088))
    for i, side in enumerate(_SIDES):
        box(f"wall_y{i}", (0, 0.031 * side, 0.0088), (0.0159, 0.0008, 0.0088))
    box("wall_z1", (0, 0, 0.0184), (0.0159, 0.0318, 0.0008))

    for place, (side, y) in _GRID.items():
        pos = 0.00805 * side, y, 0.0215
        upright(f"stud_{place}", pos, _STUD_RADIUS, 0.0023, density=500, margin=1e-4, **_STUD)
    # These do nothing, but keep the geoms numbered as in dm_control, for `from_mujoco`.
    inert = parts.GHOST | {"type": parts.CAPSULE, "mass": 0, "group": 3}
    for place, (side, y) in _GRID.items():
        upright(f"studcap_{place}", (0.008 * side, y, 0.0215), 0.005, 0.0023, **inert)

    # Each stud is pinched between the flanges on the walls and the tubes in the middle.
    flange = 0.0008, 0.00055, 0.0087
    for place, (side, y) in _GRID.items():
        box(f"flange_{place}", (0.0135 * side, y, 0.00885), flange)
    for (i, side), (j, end) in itertools.product(enumerate(_SIDES), repeat=2):
        box(f"flange_{i}{j}y", (0.00805 * side, 0.02945 * end, 0.00885), flange, quat=(1, 0, 0, 1))
    for i, y in enumerate((-0.016, 0, 0.016)):
        upright(f"tube_{i}", (0, y, 0.0098), 0.0066999, 0.0078, density=300, **_SHELL)
    for i, side in enumerate(_SIDES):
        box(f"inner_x{i}", (0.01045 * side, 0, 0.011), (0.00385, 0.00055, 0.0066))
    for i, side in enumerate(_SIDES):
        box(f"inner_y{i}", (0, 0.008 * side, 0.0132), (0.0004, 0.0014, 0.0044))
