"""A ball on four legs."""

import jax
import mujoco
import numpy as np

from mjxctrl import mjcf, rotations
from mjxctrl.entities import parts
from mjxctrl.entities.parts import Colour
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.physics.physics import Physics

# Each leg's direction. The feet are sensed in this order too.
_LEGS = {"front_left": (1, 1), "front_right": (1, -1), "back_right": (-1, -1), "back_left": (-1, 1)}
_TOUCH_ORDER = ("front_left", "back_left", "back_right", "front_right")
_HIP_RANGE, _ANKLE_RANGE = 0.52359, 0.34906  # Radians either way.
_FOOT_TILT = 0.98480775301220802, 0.33428158105097677  # Of a quaternion, before it is normalised.


class Ant(Walker):
    """Eight motors: a hip and an ankle on each leg. It is 0.77 m tall and 1.6 m across.

    Args:
      camera: Observes an egocentric image.
      marker_rgba: The colour of its front thighs.
    """

    def __init__(self, *, camera: bool = False, marker_rgba: Colour | None = None):
        feet = [f"{leg}_foot" for leg in _LEGS]
        super().__init__(mjcf.Model("ant", _build()), "torso", feet, camera=camera)
        if marker_rgba is not None:
            for side in ("left", "right"):
                self.model.find("geom", f"front_{side}_leg_geom").rgba = marker_rgba
        bodies = self.model.find_all("body")

        def bodies_quats(physics: Physics) -> jax.Array:
            to_torso = rotations.inverse(physics.bind(self.torso).xquat)
            turns = physics.bind(bodies).xquat
            return jax.vmap(rotations.multiply, (None, 0))(to_torso, turns).ravel()

        self._sense(
            appendages_pos=lambda physics: self._places(physics, self.end_effectors),
            bodies_pos=lambda physics: self._places(physics, bodies),
            bodies_quats=bodies_quats,
        )

    def aliveness(self, physics: Physics) -> jax.Array:
        return (self.uprightness(physics) - 1) / 2


def _build() -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.add_material(name="self", rgba=(0.8, 0.6, 0.4, 1))
    parts.set_defaults(
        spec.default.geom, material="self", density=50, friction=(1, 0.5, 0.5),
        solimp=(0, 0.8, 0.01),
    )  # fmt: skip
    parts.set_defaults(
        spec.default.joint, armature=1, damping=1, stiffness=1, solref_limit=(0.04, 1),
        solimp_limit=(0, 0.8, 0.03),
    )  # fmt: skip
    spec.default.site.group = 4

    torso = spec.worldbody.add_body(name="torso", pos=(0, 0, 0.522))
    parts.ball(torso, "torso_geom", 0.25, density=100)
    parts.marker(torso, "torso_touch", [0.26] * 3, type=parts.BOX)
    parts.marker(torso, "torso_site", 0.05)
    behind = {"xyaxes": (0, -1, 0, 1, 0, 2), "fovy": 90, "mode": parts.TRACK_COM}
    torso.add_camera(name="floating", pos=(-2, 0, 1), **behind)
    torso.add_camera(
        name="side", pos=(0, -4, 1.5), xyaxes=(*parts.X, 0, 2, 5), mode=parts.TRACK_COM
    )
    torso.add_camera(name="egocentric", pos=(0.25, 0, 0.11), xyaxes=(0, -1, 0, *parts.Z), fovy=90)
    for leg, (x, y) in _LEGS.items():
        _add_leg(spec, torso, leg, x, y)

    touching = ["torso", *(f"{leg}_{part}" for leg in _TOUCH_ORDER for part in ("leg", "ankle"))]
    for part in touching:
        parts.sensor(spec, "touch", f"{part}_touch", site=f"{part}_touch")
    for kind, name in {"velocimeter": "vel", "gyro": "gyro", "accelerometer": "accel"}.items():
        parts.sensor(spec, kind, f"torso_{name}", site="torso_site")
    return spec


def _add_leg(spec: mujoco.MjSpec, torso: mujoco.MjsBody, leg: str, x: int, y: int) -> None:
    link, (cosine, sine) = np.array([0.2 * x, 0.2 * y, 0]), _FOOT_TILT
    stub = torso.add_body(name=f"{leg}_leg")
    parts.rod(stub, f"{leg}_aux_geom", 0.08, link)

    thigh = stub.add_body(name=f"{leg}_aux", pos=link)
    thigh.add_joint(name=f"{leg}_hip", range=(-_HIP_RANGE, _HIP_RANGE))
    parts.rod(thigh, f"{leg}_leg_geom", 0.08, link)
    sleeve = {"type": parts.BOX, "zaxis": link}
    parts.marker(thigh, f"{leg}_leg_touch", (0.09, 0.09, 0.24), pos=link / 2, **sleeve)
    spec.add_exclude(bodyname1="torso", bodyname2=thigh.name)

    foot = thigh.add_body(name=f"{leg}_foot", pos=link, quat=(cosine, -y * sine, x * sine, 0))
    foot.add_joint(name=f"{leg}_ankle", axis=(y, -x, 0), range=(-_ANKLE_RANGE, _ANKLE_RANGE))
    parts.rod(foot, f"{leg}_ankle_geom", 0.08, 2 * link)
    size = (0.1, 0.1, 0.45) if leg == "front_left" else (0.09, 0.09, 0.39)
    parts.marker(foot, f"{leg}_ankle_touch", size, pos=link, **sleeve)

    for joint in ("hip", "ankle"):
        parts.motor(spec, f"{leg}_{joint}", gear=75)
