"""A head and two arms on a ball, which rolls, steers and jumps, and cannot fall over."""

from collections.abc import Sequence

import mujoco
from jax.typing import ArrayLike

from mjxctrl import mjcf
from mjxctrl.composer.observation import pixels
from mjxctrl.entities import parts
from mjxctrl.entities.parts import Colour
from mjxctrl.entities.walkers.roller import Roller
from mjxctrl.physics.physics import Physics

_IMAGE_SIDE = 28
_GEARS = {"roll": -60, "steer": 55, "kick": 1200}


class BoxHead(Roller):
    """The actions roll it backwards, steer it right and lift it. It starts facing along -y.

    Args:
      camera: Observes an egocentric image, 28 by 28.
      marker_rgba: The colour of its head, its arms and half of its ball.
    """

    def __init__(self, *, camera: bool = False, marker_rgba: Colour | None = None):
        spec = _build((0.4, 0.4, 0.4, 1) if marker_rgba is None else marker_rgba)
        super().__init__(
            mjcf.Model("boxhead", spec), "head_body", ["ball"], ["head_body"], camera=camera
        )
        self.observed_joints = [self.model.find("joint", "kick")]
        if camera:
            self._sense(egocentric_camera=pixels.view(self.camera, _IMAGE_SIDE, ()))

    def stand(
        self,
        physics: Physics,
        position: ArrayLike | Sequence[float] = (0, 0, 0),
        yaw: ArrayLike = 0.0,
    ) -> Physics:
        return super().stand(physics, position, yaw).bind(self.torso.joints).set(qvel=0)


def _build(rgba: Colour) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    parts.set_defaults(spec.default.geom, condim=4, friction=(0.5, 0.02, 0.02))
    spec.add_material(name="self", rgba=rgba)
    parts.textured(
        spec, "shell", type=mujoco.mjtTexture.mjTEXTURE_CUBE, width=64, height=64,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER, rgb1=rgba[:3], rgb2=(0.85, 0.85, 0.85),
    )  # fmt: skip

    head = spec.worldbody.add_body(name="head_body", pos=parts.Z, quat=(1, 0, 0, -1))
    head.add_joint(name="steer", axis=(0, 0, -1), damping=4)
    head.add_geom(name="head", type=parts.BOX, size=(0.2, 0.2, 0.1), mass=20, material="self")
    parts.marker(head, "torso_site", 0.05, group=4)
    head.add_camera(name="float_far", pos=(-4, 0, 2), xyaxes=(0, -1, 0, 1, 0, 2), fovy=90)
    for side, y in {"l": 0.1, "r": -0.1}.items():
        parts.marker(head, f"eye_{side}", 0.05, pos=(0.18, y, 0.02), rgba=(1, 1, 1, 1))

    mount = head.add_body(
        name="egocentric_camera", pos=(0, 0, 0.4), xyaxes=(0, -1, 0, *parts.Z),
        explicitinertial=True, mass=1, ipos=(0, 0, 0), inertia=(1, 1, 1),
    )  # fmt: skip
    mount.add_camera(name="egocentric", fovy=80)

    torso = head.add_body(name="torso", pos=(0, 0, 0.05))
    kick = torso.add_joint(
        name="kick", type=parts.SLIDE, axis=(0, 0, -1), range=(0, 0.4), damping=100
    )
    parts.set_defaults(kick, solimp_limit=(0.95, 0.99), springref=-0.4)
    for side, y in {"l": 1, "r": -1}.items():
        parts.rod(torso, f"arm_{side}", 0.1, (0.03, 0.8 * y, -0.7), (0, 0.35 * y, -0.7), density=10)

    ball = torso.add_body(name="ball", pos=(0, 0, -0.7))
    ball.add_joint(name="roll", axis=parts.Y, damping=2)
    parts.ball(ball, "shell", 0.35, density=100, material="shell")

    for joint, gear in _GEARS.items():
        parts.motor(spec, joint, gear)
    for kind, name in {"velocimeter": "vel", "gyro": "gyro", "accelerometer": "accel"}.items():
        parts.sensor(spec, kind, f"sensor_torso_{name}", site="torso_site")
    return spec
