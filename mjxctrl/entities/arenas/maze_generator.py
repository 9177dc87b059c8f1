"""Random mazes of rooms and corridors, distributed as those of dm_control's labmaze.

Cells in an odd row and an odd column are nodes, and those between two nodes are links. Everything
is in 32 bits, so that a key gives the same maze at either precision.
"""

import collections
import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.entities.arenas.maze_bends import straighten
from mjxctrl.entities.arenas.maze_text import FLOOR, MAX_SIDE, SPAWN, TARGET, WALL
from mjxctrl.errors import UsageError, check_count

_MISSES = 1000  # Rooms that may overlap an earlier one before no more are tried.
_MAX_ROOMS = 100
_CERTAIN = 2**30


@dataclasses.dataclass(frozen=True)
class Generator:
    """A pure function from a key to a layout. The fields are `RandomMaze`'s arguments."""

    columns: int
    rows: int
    max_rooms: int
    room_size: tuple[int, int]
    spawns_per_room: int
    targets_per_room: int
    simplify: bool

    def __post_init__(self) -> None:
        for name, cells in ("columns", self.columns), ("rows", self.rows):
            check_count(name, cells, 5, MAX_SIDE)
            if cells % 2 == 0:
                raise UsageError(f"{name} must be odd, such as {cells + 1}; got {cells}.")
        check_count("max_rooms", self.max_rooms, 1, _MAX_ROOMS)
        if np.shape(self.room_size) != (2,):
            raise UsageError(f"room_size must be (least, most) cells; got {self.room_size!r}.")
        (least, most), side = self.room_size, min(self.rows, self.columns)
        check_count(f"With {side} cells a side, the least room_size", least, 3, side - 1)
        check_count(f"With {side} cells a side, the most room_size", most, least, side - 1)
        cells = ((least - 1) | 1) ** 2
        room = f"In rooms of {cells} cells,"
        check_count(f"{room} spawns_per_room", self.spawns_per_room, 1, cells)
        free = cells - self.spawns_per_room
        check_count(f"{room} targets_per_room", self.targets_per_room, 0, free)

    def __call__(self, key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, 4)
        rooms = self._draw_rooms(keys[0])
        region, is_passage = self._dig_corridors(keys[1], rooms)
        is_door = self._draw_doors(keys[2], region)
        doors = self._on_links(is_door)
        is_open = (rooms >= 0) | self._is_node | self._on_links(is_passage) | doors
        if self.simplify:
            is_open = straighten(_without_dead_ends(is_open), doors)
        return self._furnish(keys[3], jnp.where(is_open, FLOOR, WALL).astype(jnp.int8), rooms)

    @functools.cached_property
    def _is_node(self) -> np.ndarray:
        return (np.indices((self.rows, self.columns)) % 2 == 1).all(0)

    @functools.cached_property
    def _links(self) -> np.ndarray:
        """(2, links): the nodes at either end, counted along the rows."""
        nodes = np.arange(self._is_node.sum(), dtype=np.int32).reshape(self.rows // 2, -1)
        across, down = (nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])
        return np.hstack([np.reshape(across, (2, -1)), np.reshape(down, (2, -1))])

    def _on_links(self, flags: jax.Array) -> jax.Array:
        """A flag for each link, as a grid."""
        places = np.flatnonzero(self._is_node)[self._links].sum(0) // 2
        return jnp.zeros(self._is_node.size, bool).at[places].set(flags).reshape(self.rows, -1)

    @functools.cached_property
    def _possible_rooms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first and the last cell of each, (rooms, 2), and its chance out of `_CERTAIN`."""
        # In links. Both sides are in the lower half of the range, and then one is stretched.
        least, most = ((x - 1) // 2 for x in self.room_size)
        middle = (least + most) // 2
        sides, stretches = range(least, middle + 1), range(most - middle + 1)
        sizes = collections.Counter(
            size
            for height, width, more in itertools.product(sides, sides, stretches)
            for size in ((height + more, width), (height, width + more))
        )
        found = []
        for size, count in sizes.items():
            first = np.argwhere(self._is_node[: -2 * size[0] - 1, : -2 * size[1] - 1])
            chance = _CERTAIN * count // (sizes.total() * len(first))
            found.append(np.c_[first, first + 2 * np.array(size), np.full(len(first), chance)])
        table = np.vstack(found).astype(np.int32)
        return table[:, :2], table[:, 2:4], table[:, 4]

    def _draw_rooms(self, key: jax.Array) -> jax.Array:
        """For each cell, its room or -1.

        Rooms are as if tried in turn and kept where they fit, but the misses are only counted.
        """
        first, last, chance = map(jnp.asarray, self._possible_rooms)
        cells = np.moveaxis(np.indices((self.rows, self.columns), np.int32), 0, -1)

        def add(
            carry: tuple[jax.Array, ...], luck: jax.Array
        ) -> tuple[tuple[jax.Array, ...], None]:
            rooms, fits, misses = carry
            total = jnp.cumsum(jnp.where(fits, chance, 0), dtype=jnp.int32)
            i = jnp.argmax(total > (luck[0] * total[-1]).astype(jnp.int32))
            misses += jnp.floor(jnp.log(luck[1]) / jnp.log1p(-jnp.float32(total[-1]) / _CERTAIN))
            is_kept = fits[i] & (misses < _MISSES)
            inside = ((cells >= first[i]) & (cells <= last[i])).all(-1)
            rooms = jnp.where(inside & is_kept, rooms.max() + 1, rooms)
            return (rooms, fits & ((last < first[i]) | (first > last[i])).any(1), misses), None

        empty = jnp.full(cells.shape[:2], -1, jnp.int32), jnp.ones(len(chance), bool)
        luck = jax.random.uniform(key, (self.max_rooms, 2), jnp.float32, minval=2**-24)
        start: tuple[jax.Array, ...] = *empty, jnp.float32(0)
        return jax.lax.scan(add, start, luck)[0][0]

    def _dig_corridors(self, key: jax.Array, rooms: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Fills the space between rooms depth first: each node's region, and the links dug."""
        here, there = np.hstack([self._links, self._links[::-1]])
        taste = (jax.random.bits(key, here.shape, jnp.uint32) >> 16).astype(jnp.int32)

        def dig(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            region, reached, is_dug = carry  # A node is `reached` at a turn from 1 up.
            turn = reached.max() + 1
            appeal = jnp.where(region[there] < 0, (reached[here] << 16) + taste, 0)
            link, goes_on = jnp.argmax(appeal), appeal.max() >> 16 > 0
            node = jnp.where(goes_on, jnp.asarray(there)[link], jnp.argmin(region))
            own = jnp.where(goes_on, region.max(), self.max_rooms + turn)
            is_new = np.arange(len(region)) == node
            is_dug |= goes_on & (np.arange(len(is_dug)) == link % len(is_dug))
            return jnp.where(is_new, own, region), jnp.where(is_new, turn, reached), is_dug

        region = rooms[1::2, 1::2].ravel()
        start: tuple[jax.Array, ...] = (
            region,
            jnp.zeros_like(region),
            jnp.zeros(self._links.shape[1], bool),
        )
        region, _, is_dug = jax.lax.while_loop(lambda x: x[0].min() < 0, dig, start)
        return region, is_dug

    def _draw_doors(self, key: jax.Array, region: jax.Array) -> jax.Array:
        """One of the links between each two regions that meet."""
        low, high = region[self._links].min(0), region[self._links].max(0)
        pair, lot = (low << 16) + high, jax.random.bits(key, low.shape, jnp.uint32)
        return (low != high) & (lot == jnp.where(pair[:, None] == pair, lot, 0).max(1))

    def _furnish(self, key: jax.Array, layout: jax.Array, rooms: jax.Array) -> jax.Array:
        """Puts spawns and targets on cells of each room."""
        kinds = np.array([SPAWN] * self.spawns_per_room + [TARGET] * self.targets_per_room, np.int8)
        inside = rooms.ravel() == np.arange(self.max_rooms)[:, None]
        lots = jnp.where(inside, jax.random.uniform(key, (layout.size,), jnp.float32), -1)
        best, cells = jax.lax.top_k(lots, len(kinds))
        cells = jnp.where(best < 0, layout.size, cells)
        return layout.ravel().at[cells].set(kinds, mode="drop").reshape(layout.shape)


def _without_dead_ends(is_open: jax.Array) -> jax.Array:
    def shorten(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        x = jnp.pad(carry[0], 1).astype(jnp.int8)
        kept = carry[0] & (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] > 1)
        return kept, (kept != carry[0]).any()

    return jax.lax.while_loop(lambda x: x[1], shorten, (is_open, jnp.array(True)))[0]
