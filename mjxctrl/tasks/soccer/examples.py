"""The registered soccer tasks."""

import functools
import os
from collections.abc import Callable, Sequence

import numpy as np

from mjxctrl.entities import parts
from mjxctrl.entities.arenas.pitch import TEAM_COLOURS, Pitch
from mjxctrl.entities.mocap import postures
from mjxctrl.entities.parts import Colour
from mjxctrl.entities.props.ball import SoccerBall
from mjxctrl.entities.walkers.ant import Ant
from mjxctrl.entities.walkers.boxhead import BoxHead
from mjxctrl.entities.walkers.cmu_humanoid import CMUHumanoid
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.errors import check_count, check_switches
from mjxctrl.tasks.domain import Domain, Entry
from mjxctrl.tasks.soccer.match import Soccer

_LARGEST_TEAM = 11
_PITCH_SIZES = (32, 24), (48, 36)
# Humanoids play mini football: square metres a player, on a pitch of 4 by 3.
_AREAS, _SMALL_GOAL = (100, 350), (0.61, 1.83, 0.61)
_KIT = "root_geom lowerback upperback thorax lclavicle rclavicle lfemur rfemur lhumerus rhumerus"


def _boxhead(colour: Colour) -> Walker:
    return BoxHead(marker_rgba=colour)


def _ant(colour: Colour) -> Walker:
    ant = Ant(marker_rgba=(1, 1, 1, 1))
    ant.model.find("material", "self").rgba = colour
    return ant


def _humanoid(colour: Colour) -> Walker:
    humanoid = CMUHumanoid(version=2019)
    model = humanoid.model
    for name in _KIT.split():
        model.find("geom", name).rgba = colour
    for light in model.find_all("light"):
        model.delete(light)
    head = model.find("body", "head")
    face = head.add_body(name="face", pos=(0, 0.039, head.pos[1] - 0.02))  # Of the least mass.
    parts.ball(face, "nose", 0.02, mass=0, group=1, **parts.GHOST)
    return humanoid


def _match(
    make_walker: Callable[[Colour], Walker],
    /,
    *,
    team_size: int = 2,
    disable_walker_contacts: bool = False,
    enable_field_box: bool = False,
    keep_aspect_ratio: bool = False,
    terminate_on_goal: bool = True,
    possession_stats: bool = False,
    clips: str | os.PathLike[str] | None = None,
) -> Soccer:
    check_count("team_size", team_size, 1, _LARGEST_TEAM)
    rules = {
        "disable_walker_contacts": disable_walker_contacts,
        "terminate_on_goal": terminate_on_goal,
        "possession_stats": possession_stats,
    }
    check_switches(**rules, enable_field_box=enable_field_box, keep_aspect_ratio=keep_aspect_ratio)
    sizes: tuple[Sequence[float], ...]
    if make_walker is _humanoid:
        sizes = *np.sqrt(np.outer(_AREAS, [4 / 3, 3 / 4]) * 2 * team_size) / 2, _SMALL_GOAL
        ball = SoccerBall(radius=0.117, mass=0.45, friction=(0.7, 0.05, 0.04), damping_ratio=0.4)
    else:
        sizes, ball = _PITCH_SIZES, SoccerBall()
    pitch = Pitch(*sizes, keep_aspect_ratio=keep_aspect_ratio, field_box=enable_field_box)
    walkers = [make_walker(colour) for colour in TEAM_COLOURS.values() for _ in range(team_size)]
    starts = None if clips is None else postures.read(clips, walkers[0])
    return Soccer(walkers, pitch, ball, postures=starts, **rules)


def _entry(make_walker: Callable[[Colour], Walker], slots_a_player: int) -> Entry:
    make = functools.partial(_match, make_walker)
    return Entry(make, contact_slots=lambda task: 8 + slots_a_player * (task.num_players or 0))


DOMAIN = Domain(
    {"boxhead": _entry(_boxhead, 2), "ant": _entry(_ant, 8), "humanoid": _entry(_humanoid, 24)},
    time_limit=45.0,
    control_timestep=0.025,
    tags=("soccer",),
)
