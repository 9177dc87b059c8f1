"""A soccer ball."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl import mjcf, rotations
from mjxctrl.composer.entity import Entity
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics

_CAMERAS = {"ball_cam_near": 2, "ball_cam": 7, "ball_cam_far": 10}  # Metres back, and up.


class SoccerBall(Entity):
    """Its pose is that of its lowest point when it is not turned. The default is a beach ball.

    Args:
      radius: In metres.
      mass: In kilograms.
      friction: Against sliding, spinning and rolling, on whatever it touches.
      damping_ratio: Of its contacts. Below 1, it bounces.
    """

    def __init__(
        self,
        radius: float = 0.35,
        mass: float = 0.045,
        friction: Sequence[float] = (0.7, 0.075, 0.075),
        damping_ratio: float = 1.0,
    ):
        super().__init__(mjcf.Model("soccer_ball"))
        spec, self._radius = self.model.spec, radius
        parts.textured(
            spec, "panels", type=mujoco.mjtTexture.mjTEXTURE_CUBE, width=64, height=64,
            builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER, rgb1=(1, 1, 1), rgb2=(1, 0.75, 0.1),
        ).emission = 0.3  # fmt: skip
        self.geom = parts.ball(
            spec.worldbody, "geom", radius, pos=(0, 0, radius), mass=mass, condim=6, priority=1,
            friction=friction, solref=(0.02, damping_ratio), material="panels",
        )  # fmt: skip
        for name, away in _CAMERAS.items():
            spec.worldbody.add_camera(
                name=name, pos=(0, -away, away), zaxis=(0, -1, 1), fovy=70, mode=parts.TRACK_COM
            )

    def centre(self, physics: Physics) -> jax.Array:
        """In the world. It follows a write to the pose at once, as `motion` does."""
        position, quaternion = self.get_pose(physics)
        return position + rotations.rotate(quaternion, jnp.array([0, 0, self._radius]))

    def motion(self, physics: Physics) -> tuple[jax.Array, jax.Array]:
        """The velocity of its centre and its spin, both in the world."""
        (position, quaternion), (linear, angular) = (
            self.get_pose(physics),
            self.get_velocity(physics),
        )
        spin = rotations.rotate(quaternion, angular)
        return linear + jnp.cross(spin, self.centre(physics) - position), spin
