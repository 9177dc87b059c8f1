"""Walkers, arenas and tasks. Any walker goes with any arena that its task takes."""

from mjxctrl.entities.arenas.arena import Arena
from mjxctrl.entities.arenas.bowl import Bowl
from mjxctrl.entities.arenas.corridors import EmptyCorridor, GapsCorridor, WallsCorridor
from mjxctrl.entities.arenas.floor import Floor
from mjxctrl.entities.arenas.mazes import PaddedRoom, RandomMaze, TextMaze
from mjxctrl.entities.walkers.ant import Ant
from mjxctrl.entities.walkers.boxhead import BoxHead
from mjxctrl.entities.walkers.cmu_humanoid import CMUHumanoid
from mjxctrl.entities.walkers.fruit_fly import FruitFly
from mjxctrl.entities.walkers.rodent import Rodent
from mjxctrl.entities.walkers.roller import JumpingBall, RollingBall
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.locomotion import examples, soccer
from mjxctrl.tasks.locomotion.corridor import RunThroughCorridor
from mjxctrl.tasks.locomotion.escape import Escape
from mjxctrl.tasks.locomotion.forage import Forage
from mjxctrl.tasks.locomotion.maze import SingleGoal
from mjxctrl.tasks.locomotion.target import GoToTarget
from mjxctrl.tasks.locomotion.tracking.task import Tracking
from mjxctrl.tasks.locomotion.two_touch import TwoTouch

__all__ = [
    "Ant",
    "Arena",
    "Bowl",
    "BoxHead",
    "CMUHumanoid",
    "EmptyCorridor",
    "Escape",
    "Floor",
    "Forage",
    "FruitFly",
    "GapsCorridor",
    "GoToTarget",
    "JumpingBall",
    "PaddedRoom",
    "RandomMaze",
    "Rodent",
    "RollingBall",
    "RunThroughCorridor",
    "SingleGoal",
    "TextMaze",
    "Tracking",
    "TwoTouch",
    "Walker",
    "WallsCorridor",
    "examples",
    "soccer",
]
