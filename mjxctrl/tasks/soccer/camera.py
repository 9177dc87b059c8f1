"""A camera for videos of a match."""

import dataclasses

import mujoco
import numpy as np

from mjxctrl.composer.environment import Environment
from mjxctrl.composer.state import State
from mjxctrl.errors import UsageError, check_positive
from mjxctrl.tasks.soccer.match import Soccer


@dataclasses.dataclass
class TrackingCamera:
    """Keeps the ball and all players in view: `env.render(state, camera.follow(env, state))`.

    Attributes:
      min_distance: From the camera to the centre of the play, in metres.
      distance_factor: It stands further back by this times the radius of the play.
      smoothing_update_speed: The share of the way to its new pose that it goes in each `follow`.
      azimuth: In degrees.
      elevation: In degrees.
    """

    min_distance: float = 10.0
    distance_factor: float = 1.0
    smoothing_update_speed: float = 0.1
    azimuth: float = 90.0
    elevation: float = -45.0

    def __post_init__(self) -> None:
        check_positive(min_distance=self.min_distance)
        if not 0 <= (speed := self.smoothing_update_speed) <= 1:
            raise UsageError(f"smoothing_update_speed must be from 0 to 1; got {speed!r}.")
        self._pose: np.ndarray | None = None  # What it looks at, and from how far.

    def follow(self, env: Environment, state: State) -> mujoco.MjvCamera:
        """Moves on towards this state of one match. At the start of an episode it jumps there."""
        if not isinstance(task := env.task, Soccer):
            raise UsageError(f"TrackingCamera follows a soccer match; got {type(task).__name__}.")
        bodies = [x.root_body for x in (task.ball, *task.walkers)]
        positions = np.asarray(state.physics.bind(bodies).xpos, float)
        centre = positions.mean(0)
        radius = np.linalg.norm(positions - centre, axis=1).max()
        pose = np.append(centre, self.min_distance + self.distance_factor * radius)
        if self._pose is not None and state.steps > 0:
            pose = self._pose + self.smoothing_update_speed * (pose - self._pose)
        self._pose, camera = pose, mujoco.MjvCamera()
        camera.lookat, camera.distance = pose[:3], pose[3]
        camera.azimuth, camera.elevation = self.azimuth, self.elevation
        return camera
