"""Corridors along x. Walls and platforms are slots, which each episode places and sizes."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from mjxctrl.entities import parts
from mjxctrl.entities.arenas.arena import Arena
from mjxctrl.errors import UsageError, check_count, check_positive
from mjxctrl.physics.fields import Array
from mjxctrl.physics.physics import Physics
from mjxctrl.timestep import Status
from mjxctrl.variations.base import Parameter, evaluate, lowest

_MARGIN = 2.0  # Before the start and after the end.
_SIDE_HEIGHT = 4.0
_THICKNESS = 0.16
_START_PLATFORM = 6.0
_PIT_DEPTH = 10.0
_PARKED = (0, 0, -2 * _PIT_DEPTH), (1e-3, 1e-3, 1e-3)  # A spare slot's place and size.
_MOST_SLOTS = 1000


class EmptyCorridor(Arena):
    """Level ground between four unseen walls.

    Args:
      length: In metres, from the origin.
      width: In metres.
      scale: Multiplies every length, the given ones too, to suit a smaller or larger walker.
      look: "plain", "grid" or "grass".
    """

    def __init__(
        self, length: float = 40.0, width: float = 4.0, *, scale: float = 1.0, look: str = "plain"
    ):
        check_positive(length=length, width=width, scale=scale)
        middle = length / 2
        super().__init__(
            "corridor", look=look, extent=scale * length, center=(scale * middle, 0, 0)
        )
        self._length, self._width, self._scale = length, width, scale
        along, across, up = middle + _MARGIN, width / 2, _SIDE_HEIGHT / 2
        self.ground_geoms = [
            self._add_plane("ground", (middle, 0, 0), (along, across), material="ground")
        ]
        sides = {
            "left": ((middle, across, up), (along, up), parts.X),
            "right": ((middle, -across, up), (along, up), (-1, 0, 0)),
            "near": ((-_MARGIN, 0, up), (across, up), parts.Y),
            "far": ((length + _MARGIN, 0, up), (across, up), (0, -1, 0)),
        }
        for name, (pos, size, x_axis) in sides.items():
            self._add_plane(name, pos, size, xyaxes=(*x_axis, *parts.Z), group=3)

    def _add_plane(
        self, name: str, pos: Sequence[float], size: Sequence[float], **options: object
    ) -> mujoco.MjsGeom:
        pos, size = self._scale * np.array([pos, (*size, 1)])
        return self.model.worldbody.add_geom(
            name=name, type=parts.PLANE, pos=pos, size=size, **options
        )

    def _add_slots(
        self, body: mujoco.MjsBody, name: str, count: int, **options: object
    ) -> list[mujoco.MjsGeom]:
        pos, size = self._scale * np.array(_PARKED)
        return [
            body.add_geom(name=f"{name}_{i}", type=parts.BOX, pos=pos, size=size, **options)
            for i in range(count)
        ]

    def _lay_out(
        self,
        physics: Physics,
        slots: list[mujoco.MjsGeom],
        starts: jax.Array,
        pos: Sequence[ArrayLike],
        size: Sequence[ArrayLike],
    ) -> Physics:
        """Fills the slots whose box starts inside the corridor. `starts` has one more than them."""
        is_inside = starts < self._length
        placed, sized = (
            self._scale * jnp.where(is_inside[:-1, None], _rows(drawn), jnp.array(parked))
            for drawn, parked in zip((pos, size), _PARKED, strict=True)
        )
        physics = physics.bind(slots).set(pos=placed, size=sized)
        return physics.flag(Status.SAMPLING_EXHAUSTED, is_inside[-1])


class WallsCorridor(EmptyCorridor):
    """Walls stand out from the left and the right in turn.

    Args:
      spacing: From one wall to the next. It may be a variation, as may the next two.
      wall_width: How far a wall stands out.
      wall_height: In metres.
      head_start: The first wall is at this plus a `spacing`.
      slots: Room for walls. The default is as many as the least `spacing` needs.
    """

    def __init__(
        self,
        length: float = 40.0,
        width: float = 4.0,
        *,
        spacing: Parameter = 2.5,
        wall_width: Parameter = 2.5,
        wall_height: Parameter = 2.0,
        head_start: float = _MARGIN,
        slots: int | None = None,
        scale: float = 1.0,
        look: str = "plain",
    ):
        super().__init__(length, width, scale=scale, look=look)
        _least(wall_width=wall_width, wall_height=wall_height)
        self._head_start, self._variations = head_start, (spacing, wall_width, wall_height)
        least = _least(spacing=spacing)
        count = _count_slots(slots, least and math.ceil((length - head_start) / least) - 1, "walls")
        body = self.model.worldbody.add_body(name="walls")
        self._walls = self._add_slots(body, "wall", count, rgba=(1, 1, 1, 1))

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        spacing, width, height = _draw(self._variations, key, len(self._walls) + 1)
        x = self._head_start + jnp.cumsum(spacing)
        width, height = width[:-1], height[:-1]
        y = (-1) ** np.arange(len(width)) * (self._width - width) / 2
        pos, size = (x[:-1], y, height / 2), (_THICKNESS / 2, width / 2, height / 2)
        return self._lay_out(physics, self._walls, x, pos, size)


class GapsCorridor(EmptyCorridor):
    """After 6 m of level ground, platforms with a pit between them.

    Args:
      platform_length: In metres. It may be a variation, as may the next.
      gap_length: In metres.
      slots: Room for platforms. The default is as many as the shortest ones and gaps need.
    """

    def __init__(
        self,
        length: float = 40.0,
        width: float = 4.0,
        *,
        platform_length: Parameter = 1.0,
        gap_length: Parameter = 2.5,
        slots: int | None = None,
        scale: float = 1.0,
        look: str = "plain",
    ):
        super().__init__(length, width, scale=scale, look=look)
        self._variations = platform_length, gap_length
        least = _least(platform_length=platform_length, gap_length=gap_length)
        needed = least and math.ceil((length - _START_PLATFORM) / least)
        (pit,) = self.ground_geoms
        pit.pos[2], pit.rgba = -scale * _PIT_DEPTH, parts.INVISIBLE

        body = self.model.worldbody.add_body(name="ground")
        pos, size = scale * np.array(self._platform(0, _START_PLATFORM))
        start = body.add_geom(
            name="start_floor", type=parts.BOX, pos=pos, size=size, material="ground"
        )
        count = _count_slots(slots, needed, "platforms")
        self._platforms = self._add_slots(body, "floor", count, material="ground")
        self.ground_geoms += [start, *self._platforms]

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        length, gap = _draw(self._variations, key, len(self._platforms))
        starts = _START_PLATFORM + jnp.cumulative_sum(length + gap, include_initial=True)
        return self._lay_out(physics, self._platforms, starts, *self._platform(starts[:-1], length))

    def _platform(
        self, start: Array | float, length: Array | float
    ) -> tuple[tuple[Array | float, ...], tuple[Array | float, ...]]:
        return (start + length / 2, 0, -_THICKNESS), (length / 2, self._width / 2, _THICKNESS)


def _least(**lengths: Parameter) -> float | None:
    """The least that these add up to, if that is known."""
    known = {name: least for name, x in lengths.items() if (least := lowest(x)) is not None}
    check_positive(**{f"The least {name}": least for name, least in known.items()})
    return sum(known.values()) if len(known) == len(lengths) else None


def _count_slots(asked: int | None, needed: float | None, things: str) -> int:
    if asked is not None:
        check_count("slots", asked, 1, _MOST_SLOTS)
    elif needed is None:
        raise UsageError(
            f"These variations have no evident least value, so the number of {things} has no "
            f"bound. Use Uniform or Choice, or pass slots=."
        )
    if needed is not None and needed > (room := asked or _MOST_SLOTS):
        raise UsageError(
            f"This corridor can need {needed} {things}, and has slots for {room}. Shorten it, "
            f"space them further apart, or raise slots= up to {_MOST_SLOTS}."
        )
    return asked or max(int(needed or 0), 1)


def _draw(variations: tuple[Parameter, ...], key: jax.Array, count: int) -> list[jax.Array]:
    """`count` numbers from each, in turn if it is a `Sequence`."""

    def one(key: jax.Array, i: jax.Array) -> jax.Array:
        return evaluate(list(variations), key, index=i).astype(float)

    return list(jax.vmap(one)(jax.random.split(key, count), jnp.arange(count)).T)


def _rows(columns: Sequence[ArrayLike]) -> jax.Array:
    return jnp.stack(jnp.broadcast_arrays(*columns), -1)
