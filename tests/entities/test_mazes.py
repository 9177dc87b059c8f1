"""Maze text, wall slots, and the tasks in a maze. tests/parity compares them with dm_control."""

import subprocess
import sys

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from mjxctrl.entities.arenas.maze_text import SYMBOLS, WALL, parse
from mjxctrl.entities.arenas.maze_walls import cover
from mjxctrl.errors import UsageError
from mjxctrl.locomotion import Ant, Floor, Forage, RandomMaze, TextMaze, TwoTouch
from mjxctrl.physics.physics import at_rest

ROOM = "*****\n*P G*\n*****"


@hypothesis.given(
    inside=arrays(np.int8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 3)),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.sampled_from(["", "\ufeff"]),
    margins=st.lists(st.text(" \t", max_size=4), min_size=3, max_size=3),
    blank_lines=st.integers(0, 2),
    case=st.sampled_from([str.lower, str.upper]),
)
def test_text_gives_the_same_maze_however_it_was_saved(
    inside, newline, bom, margins, blank_lines, case
):
    layout, (indent, trailing, blank) = np.pad(inside, 1, constant_values=WALL), margins
    rows = [indent + "".join(SYMBOLS[x] for x in row) + trailing for row in layout]
    lines = [blank] * blank_lines + rows + [blank] * blank_lines
    np.testing.assert_array_equal(parse(bom + case(newline.join(lines))), layout)


@hypothesis.settings(max_examples=300)
@hypothesis.given(st.text("**PG  \n\n\r\t#\ufeffß\x0c", max_size=12))
def test_any_text_is_read_whole_or_refused(text):
    try:
        layout = parse(text)
    except UsageError:
        return
    assert "".join(SYMBOLS[x] for x in layout.flat if x) == "".join(text.strip("\ufeff").split())


def test_a_row_may_start_and_end_with_floor():
    np.testing.assert_array_equal(
        parse("***\n P \n   \n** "), [[1] * 3, [0, 2, 0], [0] * 3, [1, 1, 0]]
    )


@hypothesis.given(arrays(bool, (7, 10), elements=st.booleans()))
def test_boxes_cover_each_wall_once_or_say_that_they_do_not(is_wall):
    boxes, is_complete = jax.device_get(cover(is_wall, 8))
    covered = np.zeros(is_wall.shape, int)
    for top, left, rows, columns in boxes:
        covered[top : top + rows, left : left + columns] += 1
    assert (covered <= is_wall).all()
    assert is_complete == (covered == is_wall).all()
    assert is_complete or boxes[:, 2:].all()


def forage(**options):
    return Forage(Ant(), RandomMaze(), **options)


CHECKS = "\n".join(("* " * 26)[i % 2 :][:51] for i in range(51))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TextMaze("\n  ***\n  *P\n  ***"), "ragged: line 3 ends at character 4, and"),
        (lambda: TextMaze("***\n\n***"), "ragged: line 2"),
        (lambda: TextMaze("\r\n ***\r\n *#*"), "symbol '#' in the maze, at line 3, character 3"),
        (lambda: TextMaze("***\n*\t*"), r"symbol '\\t'"),
        (lambda: TextMaze(" \n"), "empty"),
        (lambda: TextMaze(b"***"), "must be text"),
        (lambda: TextMaze("*" * 52), "51 cells a side; got 1 rows of 52"),
        (lambda: TextMaze("*" * 10**8), "51 cells a side"),
        (lambda: TextMaze(CHECKS), "more than the 1000 boxes"),
        (lambda: TextMaze(ROOM, spawns=3), "spawns must be a whole number from 0 to 2"),
        (lambda: TextMaze(ROOM, spawns=2, targets=2), "targets must be a whole number from 0 to 1"),
        (lambda: TextMaze(ROOM, cell_size=0), "cell_size must be a positive"),
        (lambda: RandomMaze(10), "columns must be odd"),
        (lambda: RandomMaze(11, 10**9 + 1), "rows must be a whole number from 5 to 51"),
        (lambda: RandomMaze(max_rooms=0), "max_rooms"),
        (lambda: RandomMaze(room_size=3), r"room_size must be \(least, most\)"),
        (lambda: RandomMaze(5, 5), "With 5 cells a side, the most room_size .* from 3 to 4"),
        (lambda: RandomMaze(targets_per_room=9), "rooms of 9 cells, targets_per_room .* 0 to 8"),
        (lambda: RandomMaze(slots=10), "can need 28 boxes for its walls, and has slots for 10"),
        (lambda: RandomMaze(wall_height=np.nan), "wall_height"),
        (lambda: Forage(Ant(), Floor()), "needs a RandomMaze or a TextMaze"),
        (lambda: Forage(Ant(), TextMaze("*G*")), r"needs a spawn \(P\)"),
        (lambda: Forage(Ant(), RandomMaze(targets_per_room=0)), "has 4 and 0"),
        (lambda: forage(rewards=5), "rewards must have a number for each kind"),
        (lambda: forage(rewards=[1, -1]), "colours must have .* each of the 2 rewards"),
        (lambda: forage(proportions=[0]), "proportions must have a positive number"),
        (lambda: forage(target_radius=-1), "target_radius"),
        (lambda: forage(aliveness_reward=np.nan), "aliveness_reward"),
        (lambda: TwoTouch(Ant(), RandomMaze()), "needs a target_area"),
        (lambda: TwoTouch(Ant(), Floor(), target_area=1), "target_area must be"),
        (lambda: TwoTouch(Ant(), Floor(), hands=[]), "needs hands"),
        (lambda: TwoTouch(Ant(), Floor(), hands=["front_left_fot"]), "Did you mean"),
        (lambda: TwoTouch(Ant(), Floor(), interval=0), "interval"),
    ],
)  # fmt: skip
def test_bad_input_is_refused_when_built(make, message):
    with pytest.raises(UsageError, match=message):
        make()


def test_a_shortage_of_slots_is_flagged():
    task = forage()
    physics = at_rest(compiled_task(mjxctrl.Env(task, backend="mujoco")).backend)
    status = jax.jit(lambda layout: task.arena._lay_out(physics, layout).status)
    checks = np.indices((11, 11)).sum(0) % 2
    assert status(checks) == mjxctrl.Status.SAMPLING_EXHAUSTED
    assert status(np.ones_like(checks)) == mjxctrl.Status.OK


@pytest.mark.sweep
def test_a_key_gives_the_same_maze_in_another_process_and_at_either_precision(float64):
    program = (
        "import jax; from mjxctrl.locomotion import RandomMaze; "
        "print(jax.jit(RandomMaze().draw)(jax.random.key(7)).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    mazes = jax.jit(jax.vmap(RandomMaze().draw))(jax.vmap(jax.random.key)(np.arange(6, 9)))
    assert [str(x.tolist()) == printed.strip() for x in mazes] == [False, True, False]


def test_a_target_that_is_passed_within_a_step_is_collected_once():
    maze = TextMaze("P  G          G", cell_size=1)
    task = Forage(Ant(), maze, rewards=[7], target_radius=0.3, target_height=0.6, random_yaw=False)
    env = mjxctrl.Env(task, control_timestep=0.1, backend="mujoco")
    state, _ = env.reset(jax.random.key(0))
    rewards = []
    for speed in (60, -60, 140):
        physics = task.walker.stand(state.physics, (-1 if speed < 0 else -7, 0, 0.1))
        physics = task.walker.set_velocity(physics, (speed, 0, 0))
        state, timestep = env.step(state.replace(physics=physics), np.zeros(8))
        rewards.append(float(timestep.reward))
        assert state.physics.data.qvel[0] == pytest.approx(speed, 1e-3), "Targets do not resist."
    assert rewards == [7, 0, 7]
    assert timestep.last()
    assert timestep.discount == 1
    assert state.metrics["targets_left"] == 0
    state, timestep = env.step(state, np.zeros(8))
    assert timestep.first()
    assert state.metrics["targets_left"] == 2
