"""Lets rays skip the air above a heightfield, by the highest point of each block of its cells."""

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.collision import rays
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import BOX
from mjxctrl.physics.transforms.fusion import materialize
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.raycast.textures import take

_BLOCK = 2  # Cells along a side.
_CLEARANCE = 1e-3  # As a share of the heightfield's height. It covers rounding.


class Peaks:
    """In the heightfield's frame."""

    def __init__(self, m: Snapshot, geom: int):
        model, field = m.compiled, m.compiled.geom_dataid[geom]
        rows, columns, first = (
            x[field] for x in (model.hfield_nrow, model.hfield_ncol, model.hfield_adr)
        )
        heights = jnp.asarray(m.hfield_data)[first : first + rows * columns].reshape(rows, columns)
        *self._half, self._top, _ = model.hfield_size[field].tolist()
        self._sides = [
            2 * _BLOCK * x / (n - 1)
            for x, n in zip(self._half, (int(columns), int(rows)), strict=True)
        ]
        window, strides, padding = (_BLOCK + 1,) * 2, (_BLOCK,) * 2, [(0, _BLOCK)] * 2
        peaks = jax.lax.reduce_window(heights, -np.inf, jax.lax.max, window, strides, padding)
        self._peaks = materialize(self._top * (peaks + _CLEARANCE))

    def clear_travel(self, start: Array, direction: Array) -> Array:
        """How far rays of (3, L) surely go without meeting the heightfield."""
        box = np.array([*self._half, self._top / 2])[:, None]
        enter, leave = materialize(rays.span(BOX, box, start - vec.Z * self._top / 2, direction))
        enter, (rows, columns) = jnp.maximum(enter, 0), self._peaks.shape
        corner = [start[k] + self._half[k] for k in (0, 1)]
        paces = [jnp.where(direction[k] == 0, vec.TINY, direction[k]) for k in (0, 1)]

        def cross_block(walk: tuple[Array, ...]) -> tuple[Array, ...]:
            is_going, travelled, *block = walk
            x, y = (
                ((block[k] + (paces[k] > 0)) * self._sides[k] - corner[k]) / paces[k]
                for k in (0, 1)
            )
            end, is_across = materialize((jnp.minimum(jnp.minimum(x, y), leave), x <= y))
            lowest = start[2] + jnp.minimum(direction[2] * travelled, direction[2] * end)
            peak = take(self._peaks.ravel(), (block[1] * columns + block[0]).astype(jnp.int32))
            is_clear = materialize(is_going & (lowest > peak))
            return (
                is_clear & (end < leave),
                jnp.where(is_clear, jnp.maximum(travelled, end), travelled),
                block[0] + jnp.sign(paces[0]) * is_across,
                block[1] + jnp.sign(paces[1]) * ~is_across,
            )

        block = (
            jnp.clip(jnp.floor((corner[k] + direction[k] * enter) / self._sides[k]), 0, count - 1)
            for k, count in enumerate((columns, rows))
        )
        walk: tuple[Array, ...] = enter < leave, enter, *block
        travelled = jax.lax.while_loop(lambda x: x[0].any(), cross_block, walk)[1]
        return jnp.where(travelled > enter, travelled, 0)  # From its start, it may meet a side.
