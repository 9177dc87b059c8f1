"""Shortens a maze's U-shaped detours, a row at a time.

     *****         *****
    *     *       *******
      ***    ->
      ***           ***

The size of this bend is 3. Its origin is the first cell of the wall that it goes round.
"""

import jax
import jax.numpy as jnp
import numpy as np

_OUTWARDS = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], np.int32)  # To a bend, from its origin.
_QUARTER_TURNS = (2, 0, 1, 3)  # That make each of those point up.


def straighten(is_open: jax.Array, is_door: jax.Array) -> jax.Array:
    """Removes bends that have no door, in labmaze's order, on which the result depends.

    A bend is followed inwards for as long as it lasts. Then comes the smallest, and of those the
    first along the rows, but one of size 1 never comes straight after another. Each pass makes a
    corridor two cells shorter, so the loop ends.
    """
    rows, columns = is_open.shape
    cells = np.moveaxis(np.indices((rows, columns), np.int32), 0, -1)[:, :, None]
    never = columns - 3  # Nor does labmaze look for larger ones.

    def shorten(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        is_open, last_size, next_origin = carry
        sizes = _bend_sizes(is_open & ~is_door, ~is_open)
        goes_on = (sizes == last_size) & (cells == next_origin).all(-1)
        is_due = sizes > (last_size == 1)
        rank = jnp.where(goes_on, 0, jnp.where(is_due, sizes, never)).ravel()
        first, is_found = jnp.argmin(rank), rank.min() < never
        row, column, side = jnp.unravel_index(first, sizes.shape)
        size, outwards = sizes.ravel()[first], jnp.asarray(_OUTWARDS)[side]
        origin = jnp.int32(jnp.stack([row, column]))
        down, right = jnp.moveaxis(cells[:, :, 0] - origin, -1, 0)
        out = down * outwards[0] + right * outwards[1]
        along = down * outwards[1] - right * outwards[0]
        moved = is_found & (along >= -1) & (along <= size) & (out >= 0) & (out <= 1)
        return jnp.where(moved, out == 0, is_open), size * is_found, origin - outwards

    start: tuple[jax.Array, ...] = is_open, jnp.int32(-1), jnp.zeros(2, jnp.int32)
    return jax.lax.while_loop(lambda x: x[1] != 0, shorten, start)[0]


def _bend_sizes(is_corridor: jax.Array, is_wall: jax.Array) -> jax.Array:
    """(rows, columns, 4): of the bend on each side of each cell, or 0."""
    sizes = [
        jnp.rot90(_sizes_above(jnp.rot90(is_corridor, k), jnp.rot90(is_wall, k)), -k)
        for k in _QUARTER_TURNS
    ]
    return jnp.stack(sizes, -1)


def _sizes_above(is_corridor: jax.Array, is_wall: jax.Array) -> jax.Array:
    def at(flags: jax.Array, up: int, right: int = 0) -> jax.Array:
        return jax.lax.pad(flags, False, [(up, -up, 0), (-right, right, 0)])

    under_corridor = at(is_corridor, 1) & at(is_wall, 2)
    is_inner, is_leg = under_corridor & is_wall & at(is_wall, -1), under_corridor & is_corridor
    starts, ends = at(is_leg & at(is_wall, 1, -1), 0, -1), is_leg & at(is_wall, 1, 1)
    # The first column from here on that is not inner, and in the lowest bit whether it ends a bend.
    columns = np.arange(is_wall.shape[1], dtype=np.int32)
    stop = jax.lax.cummin(jnp.where(is_inner, 2 * len(columns), 2 * columns + ends), 1, True)
    return jnp.where(starts & (stop & 1 == 1), (stop >> 1) - columns, 0)
