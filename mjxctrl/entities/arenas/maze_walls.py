"""Covers a maze's walls with the boxes that dm_control would, so that contacts are the same."""

import functools

import jax
import jax.numpy as jnp
import numpy as np


@functools.partial(jax.jit, static_argnums=1)
def cover(is_wall: jax.Array, slots: int) -> tuple[jax.Array, jax.Array]:
    """Boxes, (slots, 4), and whether they cover every wall.

    A box is its first row and column, and its height and width, which are odd, or 0 in a spare
    slot. Each is the largest that starts at the first uncovered cell, and of equals the flattest.
    """
    height, width = is_wall.shape
    rows, columns = np.arange(height, dtype=np.int32), np.arange(width, dtype=np.int32)

    def add_box(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        count, bare, boxes = carry
        top, left = jnp.divmod(jnp.int32(jnp.argmax(bare)), width)
        runs = jnp.where(bare | (columns < left), width, columns).min(1) - left
        widths = jax.lax.cummin(jnp.where(rows < top, width, (runs - 1) | 1))
        heights = rows - top + 1
        last = jnp.argmax(jnp.where(heights % 2 == 1, heights * jnp.maximum(widths, 0), 0))
        inside = (rows <= last)[:, None] & (columns >= left) & (columns < left + widths[last])
        box = jnp.stack([top, left, heights[last], widths[last]])
        return count + 1, bare & ~inside, boxes.at[count].set(box)

    start: tuple[jax.Array, ...] = jnp.int32(0), is_wall, jnp.zeros((slots, 4), jnp.int32)
    _, bare, boxes = jax.lax.while_loop(lambda x: (x[0] < slots) & x[1].any(), add_box, start)
    return boxes, ~bare.any()
