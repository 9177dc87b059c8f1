"""The registered locomotion tasks: dm_control's ten examples, and three for the Ant."""

import functools
from collections.abc import Sequence

from mjxctrl.composer.task import Task
from mjxctrl.entities.arenas.bowl import Bowl
from mjxctrl.entities.arenas.corridors import EmptyCorridor, GapsCorridor, WallsCorridor
from mjxctrl.entities.arenas.floor import Floor
from mjxctrl.entities.arenas.mazes import RandomMaze, TextMaze
from mjxctrl.entities.mocap import downloads
from mjxctrl.entities.mocap.sources import Source
from mjxctrl.entities.walkers.ant import Ant
from mjxctrl.entities.walkers.cmu_humanoid import CMUHumanoid
from mjxctrl.entities.walkers.rodent import Rodent
from mjxctrl.errors import UsageError
from mjxctrl.tasks.domain import Domain, Entry
from mjxctrl.tasks.locomotion.corridor import RunThroughCorridor
from mjxctrl.tasks.locomotion.escape import Escape
from mjxctrl.tasks.locomotion.forage import Forage
from mjxctrl.tasks.locomotion.target import GoToTarget
from mjxctrl.tasks.locomotion.tracking.task import Tracking
from mjxctrl.tasks.locomotion.two_touch import TwoTouch
from mjxctrl.variations import Uniform

_RODENT_TIMESTEP = 0.001
_RED, _GREEN, _BLUE = (0.7, 0, 0), (0, 0.7, 0), (0, 0, 0.7)
_ONE_ROOM = """
    *******
    *     *
    *  P  *
    *     *
    *  G  *
    *     *
    *******
"""


def cmu_humanoid_run_walls(camera: bool = True) -> Task:
    arena = WallsCorridor(
        100, 10, spacing=4, wall_width=Uniform(1, 7), wall_height=3, head_start=-2
    )
    return RunThroughCorridor(CMUHumanoid(camera=camera), arena, start_position=(0.5, 0, 0))


def cmu_humanoid_run_gaps(camera: bool = True) -> Task:
    arena = GapsCorridor(100, 10, platform_length=Uniform(0.3, 2.5), gap_length=Uniform(0.5, 1.25))
    return RunThroughCorridor(CMUHumanoid(camera=camera), arena, start_position=(0.5, 0, 0))


def cmu_humanoid_go_to_target(camera: bool = False) -> Task:
    return GoToTarget(CMUHumanoid(camera=camera), Floor())


def cmu_humanoid_maze_forage(camera: bool = True) -> Task:
    arena = RandomMaze(cell_size=3, look="grass")
    return Forage(
        CMUHumanoid(camera=camera), arena, rewards=[50], colours=[_BLUE], target_radius=0.4
    )


def cmu_humanoid_heterogeneous_forage(camera: bool = True) -> Task:
    return Forage(
        CMUHumanoid(camera=camera),
        TextMaze(_ONE_ROOM, targets=6, cell_size=3),
        rewards=[30, -10],
        colours=[_GREEN, _RED],
        shuffle_colours=True,
        target_radius=0.4,
        aliveness_reward=0.01,
        random_yaw=False,
        physics_timestep=0.001,
    )


def cmu_humanoid_tracking(
    clips: Source | None = None,
    walker_version: int | str = 2020,
    *,
    clip_ids: Sequence[str] | None = None,
    weights: Sequence[float] | None = None,
    start_steps: Sequence[int] | None = None,
    end_steps: Sequence[int] | None = None,
    ref_steps: Sequence[int] = (1, 2, 3, 4, 5),
    min_steps: int = 10,
    reward_type: str = "comic",
    termination_error_threshold: float = 0.3,
    prop_termination_error_threshold: float = 0.1,
    body_error_multiplier: float = 1.0,
    always_init_at_clip_start: bool = False,
    props: bool = False,
    ghost_offset: Sequence[float] | None = (0, 1, 0),
) -> Task:
    version = int(walker_version) if walker_version in ("2019", "2020") else walker_version
    if not isinstance(version, int) or version not in downloads.FILES:
        raise UsageError(f"walker_version must be 2019 or 2020; got {walker_version!r}.")
    if clips is None:
        clips = downloads.require(version)
        clip_ids = downloads.WALK_TINY if clip_ids is None else clip_ids
    return Tracking(
        CMUHumanoid(version), Floor(), clips=clips, clip_ids=clip_ids, weights=weights,
        start_steps=start_steps, end_steps=end_steps, ref_steps=ref_steps, min_steps=min_steps,
        reward_type=reward_type, termination_error_threshold=termination_error_threshold,
        prop_termination_error_threshold=prop_termination_error_threshold,
        body_error_multiplier=body_error_multiplier,
        always_init_at_clip_start=always_init_at_clip_start, props=props, ghost_offset=ghost_offset,
    )  # fmt: skip


def rodent_escape_bowl(camera: bool = True) -> Task:
    return Escape(Rodent(camera=camera), Bowl(look="grass"), physics_timestep=_RODENT_TIMESTEP)


def rodent_run_gaps(camera: bool = True) -> Task:
    arena = GapsCorridor(
        40, 2, platform_length=Uniform(0.4, 0.8), gap_length=Uniform(0.05, 0.2), look="grass"
    )
    return RunThroughCorridor(
        Rodent(camera=camera),
        arena,
        target_speed=1.0,
        start_position=(5, 0, 0),
        ends_on_fall=False,
        lowest_height=-0.3,
        physics_timestep=_RODENT_TIMESTEP,
    )


def rodent_maze_forage(camera: bool = True) -> Task:
    return Forage(
        Rodent(camera=camera),
        RandomMaze(cell_size=0.5, wall_height=0.3, look="grass"),
        rewards=[50],
        colours=[_BLUE],
        target_radius=0.05,
        target_height=0.125,
        ends_on_fall=False,
        physics_timestep=_RODENT_TIMESTEP,
    )


def rodent_two_touch(camera: bool = True) -> Task:
    return TwoTouch(
        Rodent(camera=camera),
        Floor((10, 10), look="grass"),
        hands=["hand_L", "hand_R"],
        target_area=(1.5, 1.5),
        physics_timestep=_RODENT_TIMESTEP,
    )


def ant_run_corridor(camera: bool = False) -> Task:
    arena = EmptyCorridor(100, 10, look="grid")
    return RunThroughCorridor(Ant(camera=camera), arena, start_position=(0.5, 0, 0))


def ant_go_to_target(camera: bool = False) -> Task:
    return GoToTarget(Ant(camera=camera), Floor())


def ant_maze_forage(camera: bool = False) -> Task:
    arena = RandomMaze(cell_size=3, look="grass")
    return Forage(Ant(camera=camera), arena, rewards=[50], colours=[_BLUE], target_radius=0.4)


_CMU, _RODENT, _ANT = (
    functools.partial(Entry, control_timestep=timestep, contact_slots=slots)
    for timestep, slots in ((0.03, 32), (0.02, 80), (0.025, 16))
)
DOMAIN = Domain(
    {
        "cmu_humanoid_run_walls": _CMU(cmu_humanoid_run_walls),
        "cmu_humanoid_run_gaps": _CMU(cmu_humanoid_run_gaps),
        "cmu_humanoid_go_to_target": _CMU(cmu_humanoid_go_to_target),
        "cmu_humanoid_maze_forage": _CMU(cmu_humanoid_maze_forage),
        "cmu_humanoid_heterogeneous_forage": _CMU(cmu_humanoid_heterogeneous_forage, time_limit=25),
        "rodent_escape_bowl": _RODENT(rodent_escape_bowl, time_limit=20, contact_slots=128),
        "rodent_run_gaps": _RODENT(rodent_run_gaps),
        "rodent_maze_forage": _RODENT(rodent_maze_forage),
        "rodent_two_touch": _RODENT(rodent_two_touch),
        "ant_run_corridor": _ANT(ant_run_corridor),
        "ant_go_to_target": _ANT(ant_go_to_target),
        "ant_maze_forage": _ANT(ant_maze_forage),
        "cmu_humanoid_tracking": Entry(cmu_humanoid_tracking, contact_slots=32),
    },
    time_limit=30,
    tags=("locomotion",),
)
