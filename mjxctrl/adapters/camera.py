"""dm_control's cameras, for a `MutablePhysics`."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from mjxctrl.adapters.mutable_physics import MutablePhysics, SceneCallback
from mjxctrl.rendering import renderer
from mjxctrl.rendering.decorations import RenderFlags, TextOverlay


class Pose(NamedTuple):
    """A free camera looks at a point from a distance. The angles are in degrees."""

    lookat: np.ndarray
    distance: float
    azimuth: float
    elevation: float


class Camera:
    """One of the model's cameras, or with `camera_id` -1 the free one.

    Attributes:
      option: The `mujoco.MjvOption` that says what is drawn.
    """

    def __init__(
        self,
        physics: MutablePhysics,
        height: int = 240,
        width: int = 320,
        camera_id: int | str = -1,
        *,
        scene_callback: SceneCallback | None = None,
    ):
        self.height, self.width, self.option = height, width, renderer.default_option()
        self._physics, self._scene_callback = physics, scene_callback
        self._view = renderer.view_from(physics.model, camera_id)

    @property
    def matrix(self) -> np.ndarray:
        """(3, 4). It takes a point (x, y, z, 1) to a multiple of its pixel's (column, row, 1)."""
        model, view = self._physics.model, self._view
        position, forward, up, right = np.zeros((4, 3))
        mujoco.mjv_cameraFrame(position, forward, up, right, self._physics.data, view)
        is_free = view.type == mujoco.mjtCamera.mjCAMERA_FREE
        fovy = model.vis.global_.fovy if is_free else model.cam_fovy[view.fixedcamid]
        focal = self.height / 2 / np.tan(np.radians(fovy) / 2)
        centre = np.array([self.width - 1, self.height - 1, 2]) / 2
        rows = focal * np.stack([-right, up, np.zeros(3)]) - np.outer(centre, forward)
        return np.column_stack([rows, -rows @ position])

    def render(
        self,
        overlays: Sequence[TextOverlay] = (),
        depth: bool = False,
        segmentation: bool = False,
        scene_option: mujoco.MjvOption | None = None,
        render_flag_overrides: RenderFlags | None = None,
    ) -> np.ndarray:
        """See `Physics.render`."""
        return self._physics.render(
            self.height,
            self.width,
            self._view,
            depth,
            segmentation,
            scene_option or self.option,
            overlays=overlays,
            render_flag_overrides=render_flag_overrides,
            scene_callback=self._scene_callback,
        )


class MovableCamera(Camera):
    """The free camera, which starts where the model puts it."""

    def __init__(
        self,
        physics: MutablePhysics,
        height: int = 240,
        width: int = 320,
        *,
        scene_callback: SceneCallback | None = None,
    ):
        super().__init__(physics, height, width, scene_callback=scene_callback)

    def get_pose(self) -> Pose:
        return Pose(*(getattr(self._view, name) for name in Pose._fields))

    def set_pose(
        self, lookat: ArrayLike, distance: float, azimuth: float, elevation: float
    ) -> None:
        view = self._view
        view.lookat[:], view.distance = lookat, distance
        view.azimuth, view.elevation = azimuth, elevation
