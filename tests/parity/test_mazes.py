"""Maze layouts and their walls, against labmaze's and dm_control's."""

import functools

import hypothesis
import jax
import labmaze
import numpy as np
import pytest
from dm_control.locomotion import arenas
from dm_control.locomotion.arenas import covering
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage, stats

from mjxctrl import locomotion
from mjxctrl.entities.arenas import maze_generator
from mjxctrl.entities.arenas.maze_bends import straighten
from mjxctrl.entities.arenas.maze_text import FLOOR, SPAWN, SYMBOLS, TARGET, WALL
from mjxctrl.entities.arenas.maze_walls import cover
from tests.support import quick_only

# Columns, rows, the most rooms, the least and the most room size, and whether it is simplified.
SHAPES = {
    "examples": (11, 11, 4, 4, 5, True),
    "unsimplified": (11, 11, 2, 3, 5, False),
    "wide": (21, 9, 3, 3, 7, True),
    "tall": (7, 25, 3, 3, 4, True),
    "crowded": (15, 15, 40, 3, 9, True),
}


def layout_of(maze):
    return (np.asarray(maze.entity_layer)[..., None] == np.array(list(SYMBOLS))).argmax(-1)


def sample(maze, count):
    return np.array([maze.regenerate() or layout_of(maze) for _ in range(count)])


def draw(maze, count):
    return np.array(jax.jit(jax.vmap(maze.draw))(jax.random.split(jax.random.key(0), count)))


def assert_same_cells(ours, theirs):
    """Each cell is of each kind equally often."""
    for kind in (FLOOR, WALL, SPAWN, TARGET):
        own, other = ours == kind, theirs == kind
        error = np.sqrt(own.var(0) / len(own) + other.var(0) / len(other))
        assert (np.abs(own.mean(0) - other.mean(0)) <= 4.5 * error + 3 / len(own)).all()


@pytest.mark.parametrize("shape", quick_only(SHAPES, ["examples"]))
def test_random_mazes_are_distributed_as_labmazes(shape):
    columns, rows, rooms, least, most, simplify = SHAPES[shape]
    maze = locomotion.RandomMaze(
        columns, rows, max_rooms=rooms, room_size=(least, most), simplify=simplify
    )
    other = labmaze.RandomMaze(
        rows, columns, rooms, least, most, simplify=simplify, spawns_per_room=1,
        objects_per_room=3, random_seed=0,
    )  # fmt: skip
    ours, theirs = draw(maze, 3000), sample(other, 3000)

    def summary(layouts):
        boxes, is_complete = jax.vmap(lambda x: cover(x == WALL, len(maze._walls)))(layouts)
        assert is_complete.all()
        areas = np.array(boxes[..., 2] * boxes[..., 3])
        islands = [ndimage.label(x == WALL)[1] for x in layouts]
        cells = [(layouts == kind).sum((1, 2)) for kind in (WALL, SPAWN, TARGET)]
        return *cells, (areas > 0).sum(1), areas.max(1), islands

    for own, expected in zip(summary(ours), summary(theirs), strict=True):
        assert stats.ks_2samp(own, expected, method="asymp").pvalue > 1e-3
    assert_same_cells(ours, theirs)
    assert all(ndimage.label(x != WALL)[1] == 1 for x in ours), "Every cell can be reached."
    assert (ours == TARGET).sum((1, 2)).max() <= maze.most_targets


@pytest.mark.parametrize("shape", quick_only([(13, 17), (21, 9), (9, 21), (25, 25)], [(13, 17)]))
def test_a_maze_is_simplified_exactly_as_in_labmaze(shape):
    @jax.jit
    def simplify(is_open, is_door):
        without_dead_ends = maze_generator._without_dead_ends(is_open)
        return without_dead_ends, straighten(without_dead_ends, is_door)

    straightened = 0
    for seed in range(300):
        rough, smooth = (
            labmaze.RandomMaze(*shape, 3, simplify=x, random_seed=seed) for x in (False, True)
        )
        is_open, is_room = layout_of(rough) != WALL, np.asarray(rough.variations_layer) != "."
        is_door = ndimage.binary_dilation(is_room) & is_open & ~is_room
        bent, actual = simplify(is_open, is_door)
        np.testing.assert_array_equal(actual, layout_of(smooth) != WALL)
        straightened += bool(np.any(bent != np.array(actual)))
    assert straightened > 30


@hypothesis.settings(max_examples=150)
@hypothesis.given(arrays(bool, (7, 10), elements=st.booleans()))
def test_walls_are_covered_with_dm_controls_boxes(is_wall):
    walls = covering.make_walls(np.where(is_wall, "*", " "), make_odd_sized_walls=True)
    boxes, is_complete = jax.device_get(cover(is_wall, is_wall.size))
    assert is_complete
    assert boxes[boxes[:, 2] > 0].tolist() == [
        [*x.start, *np.subtract(x.end, x.start)] for x in walls
    ]


TEXT = "********\n* P *G *\n*   ** *\n*P G  G*\n********\n"


def test_a_text_maze_has_dm_controls_walls_and_places():
    sizes = {"cell_size": 0.7, "wall_height": 0.3}
    theirs = arenas.MazeWithTargets(labmaze.FixedMazeWithRandomGoals(TEXT), *sizes.values())
    theirs.regenerate()
    ours = locomotion.TextMaze(TEXT, **sizes)
    for own, other in zip(ours._walls, theirs._maze_body.geom, strict=True):
        np.testing.assert_allclose([own.pos, own.size], [other.pos, other.size], atol=1e-15)
    for kind, expected in (SPAWN, theirs.spawn_positions), (TARGET, theirs.target_positions):
        actual, count = ours._find(ours._marked == kind, len(expected))
        assert count == len(expected)
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("counts", quick_only([(1, 5), (4, 2), (3, 6), (None, 0)], [(1, 5)]))
def test_spawns_and_targets_are_scattered_as_in_labmaze(counts):
    spawns, targets = counts
    other = functools.partial(
        labmaze.FixedMazeWithRandomGoals, random_state=np.random.RandomState(0)
    )
    ours = draw(locomotion.TextMaze(TEXT, spawns=spawns, targets=targets), 2000)
    theirs = sample(other(TEXT, num_spawns=spawns, num_objects=targets), 2000)
    assert_same_cells(ours, theirs)
    np.testing.assert_array_equal(*(np.sort(x.reshape(len(x), -1)) for x in (ours, theirs)))
