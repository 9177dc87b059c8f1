"""CMU humanoid: the humanoid's tasks, for the skeleton of the CMU motion capture database."""

import dataclasses

import mujoco

from mjxctrl.entities import assets
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import humanoid


@dataclasses.dataclass(frozen=True)
class Move(humanoid.Move):
    trunk = "thorax"
    trunk_vertical = "zy"
    limbs = ("lhand", "lfoot", "rhand", "rfoot")

    def build(self) -> mujoco.MjSpec:
        return assets.read_model("suite/humanoid_CMU.xml")


_TASKS = {"stand": Move(move_speed=0), "walk": Move(move_speed=1), "run": Move(move_speed=10)}
DOMAIN = Domain(_TASKS, time_limit=20, control_timestep=0.02, extra=_TASKS, contact_slots=32)
