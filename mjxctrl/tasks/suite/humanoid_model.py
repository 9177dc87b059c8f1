"""The humanoid's body. Limbs are written for the left side; `y` is -1 on the right."""

from collections.abc import Sequence

import mujoco
import numpy.typing as npt

from mjxctrl.entities import parts

_BIG = {"damping": 5, "stiffness": 10}
_BIG_AND_STIFF = {"damping": 5, "stiffness": 20}
_SIDES = {"right": -1, "left": 1}
_LEG_GEARS = {"hip_x": 40, "hip_z": 40, "hip_y": 120, "knee": 80, "ankle_x": 20, "ankle_y": 20}
_ARM_GEARS = {"shoulder1": 20, "shoulder2": 20, "elbow": 40}


def build() -> mujoco.MjSpec:
    spec = parts.new_model("humanoid", timestep=0.005)
    parts.frame_free_camera(spec, height=1)
    parts.floor(spec, (100, 100, 0.2))
    parts.set_defaults(
        spec.default.geom,
        condim=1,
        friction=0.7,
        solref=0.015,
        solimp=(0.9, 0.99, 0.003),
        material="self",
    )
    parts.set_defaults(spec.default.site, size=0.04, group=3)
    torso = spec.worldbody.add_body(name="torso", pos=(0, 0, 1.5))
    torso.add_freejoint(name="root")
    parts.set_defaults(
        spec.default.joint, damping=0.2, stiffness=1, armature=0.01, solimp_limit=(0, 0.99, 0.01)
    )

    pelvis = _add_trunk(torso)
    for side, y in _SIDES.items():
        _add_leg(pelvis, side, y)
    for side, y in _SIDES.items():
        _add_arm(torso, side, y)

    for axis in "yzx":
        parts.motor(spec, f"abdomen_{axis}", 40)
    for gears in (_LEG_GEARS, _ARM_GEARS):
        for side in _SIDES:
            for joint, gear in gears.items():
                parts.motor(spec, f"{side}_{joint}", gear)
    _add_sensors(spec)
    return spec


def _add_trunk(torso: mujoco.MjsBody) -> mujoco.MjsBody:
    """Adds the chest, head, waist and pelvis, and returns the pelvis."""
    torso.add_light(name="top", pos=(0, 0, 2), mode=parts.TRACK_COM)
    torso.add_camera(name="back", pos=(-3, 0, 1), xyaxes=(0, -1, 0, 1, 0, 2), mode=parts.TRACK_COM)
    torso.add_camera(name="side", pos=(0, -3, 1), xyaxes=(1, 0, 0, 0, 1, 2), mode=parts.TRACK_COM)
    _crossbar(torso, "torso", radius=0.07, half_length=0.07)
    _crossbar(torso, "upper_waist", radius=0.06, half_length=0.06, x=-0.01, z=-0.12)
    _load_cell(torso, "root")
    _skin(torso, "torso", (0.075, 0.14, 0.13), type=parts.BOX, pos=(0, 0, -0.05))

    head = torso.add_body(name="head", pos=(0, 0, 0.19))
    parts.ball(head, "head", 0.09)
    _skin(head, "head", 0.091, type=parts.SPHERE)
    head.add_camera(name="egocentric", pos=(0.09, 0, 0), xyaxes=(0, -1, 0, 0.1, 0, 1), fovy=80)

    lean = (1, 0, -0.002, 0)
    waist = torso.add_body(name="lower_waist", pos=(-0.01, 0, -0.26), quat=lean)
    waist.add_joint(
        name="abdomen_z", pos=(0, 0, 0.065), axis=parts.Z, range=(-45, 45), **_BIG_AND_STIFF
    )
    waist.add_joint(name="abdomen_y", pos=(0, 0, 0.065), axis=parts.Y, range=(-75, 30), **_BIG)
    _crossbar(waist, "lower_waist", radius=0.06, half_length=0.06)
    _skin(waist, "lower_waist", (0.061, 0.06), zaxis=parts.Y)

    pelvis = waist.add_body(name="pelvis", pos=(0, 0, -0.165), quat=lean)
    pelvis.add_joint(name="abdomen_x", pos=(0, 0, 0.1), axis=parts.X, range=(-35, 35), **_BIG)
    _crossbar(pelvis, "butt", radius=0.09, half_length=0.07, x=-0.02)
    _skin(pelvis, "butt", (0.091, 0.07), pos=(-0.02, 0, 0), zaxis=parts.Y)
    return pelvis


def _add_leg(pelvis: mujoco.MjsBody, side: str, y: int) -> None:
    thigh = pelvis.add_body(name=f"{side}_thigh", pos=(0, 0.1 * y, -0.04))
    thigh.add_joint(name=f"{side}_hip_x", axis=(-y, 0, 0), range=(-25, 5), **_BIG)
    thigh.add_joint(name=f"{side}_hip_z", axis=(0, 0, -y), range=(-60, 35), **_BIG)
    flexion = 120 if side == "left" else 110  # The hips differ in dm_control.
    thigh.add_joint(name=f"{side}_hip_y", axis=parts.Y, range=(-flexion, 20), **_BIG_AND_STIFF)
    parts.rod(thigh, f"{side}_thigh", 0.06, (0, -0.01 * y, -0.34))
    _load_cell(thigh, f"{side}_hip")
    _skin(thigh, f"{side}_thigh", (0.061, 0.17), pos=(0, -0.005 * y, -0.17), zaxis=(0, y, 34))

    shin = thigh.add_body(name=f"{side}_shin", pos=(0, -0.01 * y, -0.403))
    shin.add_joint(name=f"{side}_knee", pos=(0, 0, 0.02), axis=(0, -1, 0), range=(-160, 2))
    parts.rod(shin, f"{side}_shin", 0.049, (0, 0, -0.3))
    _load_cell(shin, f"{side}_knee", pos=(0, 0, 0.02))
    _skin(shin, f"{side}_shin", (0.05, 0.15), pos=(0, 0, -0.15))

    foot = shin.add_body(name=f"{side}_foot", pos=(0, 0, -0.39))
    for name, z, axis, stiffness in (("y", 0.08, parts.Y, 6), ("x", 0.04, (1, 0, 0.5), 3)):
        foot.add_joint(
            name=f"{side}_ankle_{name}",
            pos=(0, 0, z),
            axis=axis,
            range=(-50, 50),
            stiffness=stiffness,
        )
    outer, inner = (f"{edge}_{side}_foot" for edge in sorted(_SIDES, key=lambda x: x != side))
    parts.rod(foot, outer, 0.027, (0.14, 0.04 * y, 0), (-0.07, 0.02 * y, 0))
    parts.rod(foot, inner, 0.027, (0.14, -0.02 * y, 0), (-0.07, 0, 0))
    _load_cell(foot, f"{side}_ankle")
    for edge, splay in _SIDES.items():
        offset = 0.03 if edge == side else 0.01
        pos = (0.035, offset * splay, 0)
        _skin(foot, f"{edge}_{side}_foot", (0.03, 0.11), pos=pos, zaxis=(21, 2 * splay, 0))


def _add_arm(torso: mujoco.MjsBody, side: str, y: int) -> None:
    upper = torso.add_body(name=f"{side}_upper_arm", pos=(0, 0.17 * y, 0.06))
    swing = (-60, 85) if side == "left" else (-85, 60)
    upper.add_joint(name=f"{side}_shoulder1", axis=(2, -y, 1), range=swing)
    upper.add_joint(name=f"{side}_shoulder2", axis=(0, y, 1), range=swing)
    parts.rod(upper, f"{side}_upper_arm", 0.04, (0.16, 0.16 * y, -0.16))
    _skin(upper, f"{side}_upper_arm", (0.041, 0.14), pos=(0.08, 0.08 * y, -0.08), zaxis=(1, y, -1))

    def along_forearm(distance: float) -> tuple[float, float, float]:
        return distance, -distance * y, distance

    lower = upper.add_body(name=f"{side}_lower_arm", pos=(0.18, 0.18 * y, -0.18))
    lower.add_joint(name=f"{side}_elbow", axis=(0, -1, -y), range=(-90, 50), stiffness=0)
    parts.rod(lower, f"{side}_lower_arm", 0.031, along_forearm(0.17), along_forearm(0.01))
    _skin(
        lower, f"{side}_lower_arm", (0.032, 0.14), pos=along_forearm(0.09), zaxis=along_forearm(1)
    )

    hand = lower.add_body(name=f"{side}_hand", pos=along_forearm(0.18))
    parts.ball(hand, f"{side}_hand", 0.04)
    _skin(hand, f"{side}_hand", 0.041, type=parts.SPHERE)


def _add_sensors(spec: mujoco.MjSpec) -> None:
    parts.sensor(spec, "subtreelinvel", "torso_subtreelinvel", body="torso")
    for kind, name in (("accelerometer", "accel"), ("velocimeter", "vel"), ("gyro", "gyro")):
        parts.sensor(spec, kind, f"torso_{name}", site="root")
    for kind in ("force", "torque"):
        for joint in ("ankle", "knee", "hip"):
            for side in ("left", "right"):
                parts.sensor(spec, kind, f"{side}_{joint}_{kind}", site=f"{side}_{joint}")
    for site in spec.sites:
        if site.rgba[2] == 1:  # The blue ones are skin.
            parts.sensor(spec, "touch", f"{site.name}_touch", site=site.name)


def _crossbar(
    body: mujoco.MjsBody, name: str, radius: float, half_length: float, x: float = 0, z: float = 0
) -> None:
    parts.rod(body, name, radius, (x, half_length, z), (x, -half_length, z))


def _load_cell(body: mujoco.MjsBody, name: str, pos: Sequence[float] = (0, 0, 0)) -> None:
    parts.marker(body, name, (0.01, 0.01, 0.02), type=parts.BOX, pos=pos, rgba=(1, 0, 0, 1))


def _skin(body: mujoco.MjsBody, name: str, size: npt.ArrayLike, **options: object) -> None:
    """The zone of a touch sensor."""
    parts.marker(body, name, size, **{"type": parts.CAPSULE, "rgba": (0, 0, 1, 0.3)} | options)
