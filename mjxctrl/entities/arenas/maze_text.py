"""Maze layouts, which are grids of cells, and the text that they are written in."""

import re

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.errors import UsageError

SYMBOLS = " *PG"
FLOOR, WALL, SPAWN, TARGET = range(len(SYMBOLS))
MAX_SIDE = 51  # Cells.
_MAX_CHARACTERS = 100_000


def parse(text: str) -> np.ndarray:
    """The layout, (rows, columns). Blank lines around it and common indentation are ignored."""
    if not isinstance(text, str):
        raise UsageError(f"A maze must be text, a line to each row; got {type(text).__name__}.")
    if len(text) > _MAX_CHARACTERS:
        raise UsageError(f"A maze may have {MAX_SIDE} cells a side; got {len(text)} characters.")
    lines = re.split("\r\n|\r|\n", text.removeprefix("\ufeff"))
    written = [i for i, line in enumerate(lines) if line.strip()]
    if not written:
        raise UsageError("The maze is empty. Draw its walls with '*'.")
    left = min(len(lines[i]) - len(lines[i].lstrip(" \t")) for i in written)
    widest = max(written, key=lambda i: len(lines[i].rstrip()))
    right = len(lines[widest].rstrip())
    rows = range(written[0], written[-1] + 1)
    if max(len(rows), right - left) > MAX_SIDE:
        raise UsageError(
            f"A maze may have {MAX_SIDE} cells a side; got {len(rows)} rows of {right - left}."
        )
    cells = [[_cell(x, i, j) for j, x in enumerate(lines[i][left:right], left)] for i in rows]
    for i, row in zip(rows, cells, strict=True):
        if len(row) < right - left:
            raise UsageError(
                f"The maze is ragged: line {i + 1} ends at character {len(lines[i])}, and line "
                f"{widest + 1} at character {right}. Make the rows equally long."
            )
    return np.array(cells, np.int8)


def _cell(symbol: str, line: int, column: int) -> int:
    if symbol not in SYMBOLS + SYMBOLS.lower():
        raise UsageError(
            f"Unknown symbol {symbol!r} in the maze, at line {line + 1}, character {column + 1}. "
            f"Use '*' for a wall, ' ' for floor, 'P' for a spawn and 'G' for a target."
        )
    return SYMBOLS.index(symbol.upper())


def scatter(key: jax.Array, layout: np.ndarray, spawns: int, targets: int) -> jax.Array:
    """The layout with this many spawns and targets: on its marks, and the rest on any floor."""

    def shuffled(kind: int) -> jax.Array:
        return jax.random.permutation(jax.random.fold_in(key, kind), np.flatnonzero(layout == kind))

    cells, floor = jnp.asarray(np.where(layout == WALL, layout, FLOOR).ravel()), shuffled(FLOOR)
    for kind, count in (SPAWN, spawns), (TARGET, targets):
        marked = shuffled(kind)[:count]
        more, floor = jnp.split(floor, [count - len(marked)])
        cells = cells.at[jnp.concatenate([marked, more])].set(kind)
    return cells.reshape(layout.shape)
