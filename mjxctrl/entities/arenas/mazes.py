"""Mazes on a grid of square cells, centred on the origin, with the first row furthest along y."""

import abc
import math
from types import ModuleType

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.entities import parts
from mjxctrl.entities.arenas import maze_text
from mjxctrl.entities.arenas.arena import Arena
from mjxctrl.entities.arenas.maze_generator import Generator
from mjxctrl.entities.arenas.maze_text import FLOOR, SPAWN, TARGET, WALL
from mjxctrl.entities.arenas.maze_walls import cover
from mjxctrl.errors import UsageError, check_count, check_positive, check_switches
from mjxctrl.physics.fields import Array
from mjxctrl.physics.physics import Physics, memory_of
from mjxctrl.timestep import Status

_MOST_SLOTS = 1000
_PADDING = 2  # Cells on each side of a padded room: one of floor, and one of wall.
_MASONRY = {
    "type": mujoco.mjtTexture.mjTEXTURE_2D, "builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
    "rgb1": (0.76, 0.68, 0.55), "rgb2": (0.66, 0.58, 0.46), "width": 64, "height": 64,
}  # fmt: skip


class Maze(Arena, abc.ABC):
    """A layout is an int8 array of (rows, columns): 0 floor, 1 wall, 2 spawn and 3 target.

    Attributes:
      most_spawns: In any of its layouts.
      most_targets: Likewise.
    """

    most_spawns: int
    most_targets: int

    def __init__(self, shape: tuple[int, ...], cell_size: float, wall_height: float, look: str):
        check_positive(cell_size=cell_size, wall_height=wall_height)
        side = max(shape) * cell_size
        super().__init__("maze", look=look, extent=side)
        self._shape, self._cell_size, self._wall_height = shape, cell_size, wall_height
        world, size = self.model.worldbody, (shape[1] * cell_size / 2, shape[0] * cell_size / 2, 1)
        self.ground_geoms = [
            world.add_geom(name="ground", type=parts.PLANE, size=size, material="ground")
        ]
        fovy = math.degrees(2 * math.atan(0.55 / 3))
        world.add_camera(name="top_camera", pos=(0, 0, 3 * side), fovy=fovy)

    @abc.abstractmethod
    def draw(self, key: jax.Array) -> jax.Array:
        """A layout, from the key alone."""

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        """Draws the episode's layout. A task that needs it calls this first, and it then stays."""
        if self._memory_key in memory_of(physics):
            return physics
        return self._lay_out(physics, self.draw(key))

    def layout(self, physics: Physics) -> jax.Array:
        return self.recall(physics, "layout")

    def spawns(self, physics: Physics) -> tuple[jax.Array, jax.Array]:
        """Points on the ground, (most_spawns, 3), along the rows, and how many of them count."""
        return self._find(self.layout(physics) == SPAWN, self.most_spawns)

    def targets(self, physics: Physics) -> tuple[jax.Array, jax.Array]:
        """As `spawns`."""
        return self._find(self.layout(physics) == TARGET, self.most_targets)

    def _lay_out(self, physics: Physics, layout: jax.Array) -> Physics:
        return self.remember(physics, layout=layout)

    def _find(self, is_marked: jax.Array, most: int) -> tuple[jax.Array, jax.Array]:
        x, y = self._to_world(*jnp.nonzero(is_marked, size=most))
        return jnp.stack([x, y, jnp.zeros_like(x)], 1), is_marked.sum()

    def _to_world(self, row: Array, column: Array) -> tuple[Array, Array]:
        middle_row, middle_column = ((x - 1) / 2 for x in self._shape)
        return (column - middle_column) * self._cell_size, (middle_row - row) * self._cell_size

    def _measure(self, xp: ModuleType, boxes: Array) -> tuple[Array, Array, Array]:
        """The positions, sizes and texture repeats of `cover`'s boxes. Spares are underground."""
        top, left, rows, columns = boxes.T.astype(float)
        up = xp.full_like(top, self._wall_height / 2)
        x, y = self._to_world(top + (rows - 1) / 2, left + (columns - 1) / 2)
        pos = xp.stack([x, y, xp.where(rows > 0, up, -10 * self._cell_size - up)], 1)
        half_x, half_y = (
            xp.maximum(cells, 1e-3) * self._cell_size / 2 for cells in (columns, rows)
        )
        repeats = xp.stack([xp.maximum(rows, columns), xp.ones_like(rows)], 1)
        return pos, xp.stack([half_x, half_y, up], 1), repeats

    def _add_walls(self, boxes: np.ndarray) -> None:
        spec, body = self.model.spec, self.model.worldbody.add_body(name="walls")
        spec.add_texture(name="wall", **_MASONRY)
        self._walls, self._paints = [], []
        for i, (pos, size, repeats) in enumerate(zip(*self._measure(np, boxes), strict=True)):
            name = f"wall_{i}"
            paint = spec.add_material(name=name, texrepeat=repeats, specular=0)
            paint.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "wall"
            self._paints.append(paint)
            self._walls.append(
                body.add_geom(name=name, type=parts.BOX, pos=pos, size=size, material=name)
            )


class RandomMaze(Maze):
    """Rooms joined by corridors, drawn anew for each episode. Every cell can be reached.

    Args:
      columns: Cells along x, with the outer walls: an odd number up to 51.
      rows: Cells along y, likewise.
      cell_size: In metres.
      wall_height: In metres.
      max_rooms: There are fewer if no more fit.
      room_size: The least and the most cells a side. An even number counts as one less.
      spawns_per_room: Cells where a walker may start.
      targets_per_room: Cells with a target.
      simplify: Removes dead ends and U-shaped detours.
      slots: Room for the boxes that make the walls, if the default ever proves too little. A
        maze with more sets `Status.SAMPLING_EXHAUSTED`.
      look: "plain", "grid" or "grass".
    """

    def __init__(
        self,
        columns: int = 11,
        rows: int = 11,
        *,
        cell_size: float = 2.0,
        wall_height: float = 2.0,
        max_rooms: int = 4,
        room_size: tuple[int, int] = (3, 5),
        spawns_per_room: int = 1,
        targets_per_room: int = 3,
        simplify: bool = True,
        slots: int | None = None,
        look: str = "grid",
    ):
        self._generate = Generator(
            columns, rows, max_rooms, room_size, spawns_per_room, targets_per_room, simplify
        )
        # Not a proven bound. It is above all that samples of many shapes needed: 26 at 11 by 11.
        nodes = (rows // 2) * (columns // 2)
        needed = math.ceil(0.7 * nodes + 2 * math.sqrt(nodes))
        if slots is not None:
            check_count("slots", slots, 1, _MOST_SLOTS)
            if slots < needed:
                raise UsageError(
                    f"A maze of {columns} by {rows} cells can need {needed} boxes for its walls, "
                    f"and has slots for {slots}. Raise slots=, or leave it out."
                )
        super().__init__((rows, columns), cell_size, wall_height, look)
        rooms = min(max_rooms, nodes // 4)  # The smallest room has four nodes.
        self.most_spawns, self.most_targets = rooms * spawns_per_room, rooms * targets_per_room
        self._add_walls(np.zeros((slots or needed, 4)))

    def draw(self, key: jax.Array) -> jax.Array:
        return self._generate(key)

    def _lay_out(self, physics: Physics, layout: jax.Array) -> Physics:
        boxes, is_complete = cover(layout == WALL, len(self._walls))
        pos, size, repeats = self._measure(jnp, boxes)
        physics = physics.bind(self._walls).set(pos=pos, size=size)
        physics = physics.bind(self._paints).set(texrepeat=repeats)
        return super()._lay_out(physics.flag(Status.SAMPLING_EXHAUSTED, ~is_complete), layout)


class TextMaze(Maze):
    """Fixed walls, with spawns and targets that each episode draws.

    Args:
      text: A line to each row: "*" is a wall, " " floor, "P" a spawn and "G" a target.
      spawns: How many an episode has; by default, those marked. Fewer are drawn from those, and
        more are put on any floor.
      targets: Likewise.
      cell_size: In metres.
      wall_height: In metres.
      look: "plain", "grid" or "grass".
    """

    def __init__(
        self,
        text: str,
        *,
        spawns: int | None = None,
        targets: int | None = None,
        cell_size: float = 2.0,
        wall_height: float = 2.0,
        look: str = "grid",
    ):
        self._marked = maze_text.parse(text)
        super().__init__(self._marked.shape, cell_size, wall_height, look)
        cells = np.bincount(self._marked.ravel(), minlength=TARGET + 1).tolist()
        self.most_spawns = cells[SPAWN] if spawns is None else spawns
        self.most_targets = cells[TARGET] if targets is None else targets
        check_count("In this maze, spawns", self.most_spawns, 0, cells[SPAWN] + cells[FLOOR])
        free = cells[FLOOR] - max(self.most_spawns - cells[SPAWN], 0)
        check_count("In this maze, targets", self.most_targets, 0, cells[TARGET] + free)
        boxes, is_complete = jax.device_get(cover(self._marked == WALL, _MOST_SLOTS))
        if not is_complete:
            raise UsageError(
                f"This maze's walls need more than the {_MOST_SLOTS} boxes that there are slots "
                f"for. Make it smaller, or its walls straighter."
            )
        self._add_walls(boxes[boxes[:, 2] > 0])

    def draw(self, key: jax.Array) -> jax.Array:
        return maze_text.scatter(key, self._marked, self.most_spawns, self.most_targets)


class PaddedRoom(Maze):
    """A square room, with spawns and targets on any cells but those along its walls.

    Args:
      room_size: Cells a side, not counting the walls or the cells along them.
      spawns: How many an episode has.
      targets: Likewise.
      walls: If not, there is floor in their place.
      cell_size: In metres.
      wall_height: In metres.
      look: "plain", "grid" or "grass".
    """

    def __init__(
        self,
        room_size: int,
        *,
        spawns: int = 1,
        targets: int = 1,
        walls: bool = True,
        cell_size: float = 2.0,
        wall_height: float = 2.0,
        look: str = "grid",
    ):
        check_count("room_size", room_size, 1, maze_text.MAX_SIDE - 2 * _PADDING)
        check_count("In this room, spawns", spawns, 0, room_size**2)
        check_count("In this room, targets", targets, 0, room_size**2 - spawns)
        check_switches(walls=walls)
        self._room = np.full((room_size, room_size), FLOOR, np.int8)
        self._rim = np.pad(np.pad(self._room, 1), 1, constant_values=WALL if walls else FLOOR)
        super().__init__(self._rim.shape, cell_size, wall_height, look)
        self.most_spawns, self.most_targets = spawns, targets
        boxes, _ = jax.device_get(cover(self._rim == WALL, 4))
        self._add_walls(boxes[boxes[:, 2] > 0])

    def draw(self, key: jax.Array) -> jax.Array:
        room = maze_text.scatter(key, self._room, self.most_spawns, self.most_targets)
        return jnp.pad(room, _PADDING) + self._rim
