"""Walkers that ride on a ball and never tip over."""

from collections.abc import Sequence

import jax.numpy as jnp
import mujoco
from jax.typing import ArrayLike

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.entities import parts
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.physics.physics import Physics


class Roller(Walker):
    """Slides along x, y and z in place of a free joint, and turns about its joint "steer"."""

    def enter(self, arena: Entity, name: str | None = None) -> None:
        body = arena.attach(self, name=name or "walker")
        for name, axis in zip("xyz", (parts.X, parts.Y, parts.Z), strict=True):
            body.add_joint(name=f"root_{name}", type=parts.SLIDE, axis=axis)

    def stand(
        self,
        physics: Physics,
        position: ArrayLike | Sequence[float] = (0, 0, 0),
        yaw: ArrayLike = 0.0,
    ) -> Physics:
        steer = self.model.find("joint", "steer")
        physics = physics.bind(self.joints).set(qpos=0)
        physics = physics.bind(steer).set(qpos=yaw * steer.axis[2])
        return physics.bind(self._root_joints).set(qpos=jnp.asarray(position, float), qvel=0)


class RollingBall(Roller):
    """A head on a ball 0.4 m across, with two motors: roll and steer.

    Args:
      camera: Observes an egocentric image.
    """

    def __init__(self, *, camera: bool = False):
        model = mjcf.Model("rolling_ball", _build(can_jump=False))
        super().__init__(model, "head_body", ["torso"], ["head_body"], camera=camera)
        self.observed_joints = []  # Both turn without end.


class JumpingBall(Roller):
    """A `RollingBall` with a third motor, which kicks the ball down and so makes it jump.

    Args:
      camera: Observes an egocentric image.
    """

    def __init__(self, *, camera: bool = False):
        model = mjcf.Model("jumping_ball", _build(can_jump=True))
        super().__init__(model, "head_body", ["torso"], ["head_body"], camera=camera)
        self.observed_joints = [self.model.find("joint", "kick")]


def _build(can_jump: bool) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    parts.set_defaults(spec.default.geom, condim=4, friction=(0.5, 0.02, 0.02))
    parts.textured(
        spec, "shell", type=mujoco.mjtTexture.mjTEXTURE_CUBE, width=64, height=64,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER, rgb1=(0.9, 0.9, 0.9), rgb2=(0, 0.6, 0.35),
    )  # fmt: skip

    head = spec.worldbody.add_body(
        name="head_body", pos=(0, 0, 0.6), quat=(1, 0, 0, -1), explicitinertial=True, mass=20,
        ipos=(0, 0, -0.08), iquat=(0.05876879, 0.70466036, -0.05876879, 0.70466036),
        inertia=(0.14683229, 0.10987294, 0.10986016),
    )  # fmt: skip
    head.add_joint(name="steer", axis=(0, 0, -1), damping=4)
    grey, green = (0.76, 0.76, 0.76, 1), (0, 0.85, 0.5, 1)
    cylinders = {
        "head": ((0.1, 0.06, 0), (0, 0, -0.07), parts.Z, grey),
        "face": ((0.05, 0.035, 0), (0, 0.1, -0.07), parts.Y, green),
        "neck": ((0.07, 0.02, 0), (0, 0, -0.13), parts.Z, green),
    }
    for name, (size, pos, axis, rgba) in cylinders.items():
        head.add_geom(name=name, type=parts.CYLINDER, size=size, pos=pos, zaxis=axis, rgba=rgba)
    head.add_camera(
        name="tracking", pos=(1.5, 1.5, 0.7), xyaxes=(-1, 1, 0, -1, -1, 4), mode=parts.TRACK_COM
    )
    mast = head.add_body(
        name="egocentric_camera", pos=(0, 0.15, 0.9), zaxis=(0, -10, 1), explicitinertial=True,
        mass=1, ipos=(0, 0, 0), inertia=(1, 1, 1),
    )  # fmt: skip
    mast.add_camera(name="egocentric", fovy=80)

    ball = head.add_body(name="torso", pos=(0, 0, -0.4))
    if can_jump:
        ball.add_joint(
            name="kick", type=parts.SLIDE, axis=(0, 0, -1), range=(0, 0.4), damping=100,
            springref=-0.4, solimp_limit=(0.95, 0.99, 0.001, 0.5, 2),
        )  # fmt: skip
    ball.add_joint(name="roll", axis=(-1, 0, 0), damping=2)
    parts.ball(ball, "shell", 0.2, mass=1, material="shell")

    parts.motor(spec, "roll", gear=-50)
    parts.motor(spec, "steer", gear=30)
    if can_jump:
        parts.motor(spec, "kick", gear=1000)
    parts.marker(head, "torso_site", 0.05, group=4)
    for kind, name in {"velocimeter": "vel", "gyro": "gyro", "accelerometer": "accel"}.items():
        parts.sensor(spec, kind, f"sensor_torso_{name}", site="torso_site")
    return spec
