"""The quadruped's body, and the ground, walls and ball of its tasks."""

import mujoco
import numpy as np

from mjxctrl.entities import parts

TERRAIN_RADIUS, TERRAIN_POINTS = 30, 201

_LEGS = {"front_left": (1, 1), "front_right": (1, -1), "back_right": (-1, -1), "back_left": (-1, 1)}
_BODY = {"condim": 1, "density": 500}
_JOINT = {"damping": 30, "armature": 0.01, "solimp_limit": (0, 0.99, 0.01, 0.5, 2)}

# For each row of rangefinders: the height at which it leaves the face, and (x, z) of its root.
_RANGEFINDER_ROWS = ((0.11, 0.34, 0.115), (0.1, 0.36, 0.11), (0.09, 0.38, 0.105), (0.08, 0.4, 0.1))


def build(floor_size: float) -> mujoco.MjSpec:
    spec = parts.new_model("quadruped", timestep=0.005)
    spec.visual.map.znear, spec.visual.map.zfar = 0.005, 20
    spec.visual.rgba.rangefinder = (1, 1, 0.1, 0.1)
    spec.add_hfield(
        name="terrain", nrow=TERRAIN_POINTS, ncol=TERRAIN_POINTS,
        size=(TERRAIN_RADIUS, TERRAIN_RADIUS, 5, 0.1), userdata=np.zeros(TERRAIN_POINTS**2),
    )  # fmt: skip
    parts.textured(
        spec, "ball", width=151, height=151, builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.1] * 3, rgb2=[0.9] * 3, mark=mujoco.mjtMark.mjMARK_CROSS, markrgb=(1, 1, 1),
    )  # fmt: skip
    parts.set_defaults(spec.default.geom, solimp=(0.9, 0.99, 0.003), solref=0.01)
    parts.floor(spec, (floor_size, floor_size, 0.5))
    spec.worldbody.add_camera(
        name="global", pos=(-10, 10, 10), xyaxes=(-1, -1, 0, 1, 0, 1), mode=parts.TRACK_COM
    )

    torso = _add_torso(spec.worldbody)
    for leg, corner in _LEGS.items():
        _add_leg(torso, leg, *corner)
        thirds = {f"{joint}_{leg}": 0.333 for joint in ("pitch", "knee", "ankle")}
        parts.coupling(spec, f"coupling_{leg}", thirds, width=0.01)
    for leg in _LEGS:
        _add_servos(spec, leg)

    for kind, name in (
        ("accelerometer", "imu_accel"),
        ("gyro", "imu_gyro"),
        ("velocimeter", "velocimeter"),
    ):
        parts.sensor(spec, kind, name, site="torso")
    for kind in ("force", "torque"):
        for leg in _LEGS:
            parts.sensor(spec, kind, f"{kind}_toe_{leg}", site=f"toe_{leg}")
    parts.sensor(spec, "subtreecom", "center_of_mass", body="torso")
    return spec


def add_terrain_and_rangefinders(spec: mujoco.MjSpec) -> None:
    spec.worldbody.add_geom(
        name="terrain", type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="terrain", pos=(0, 0, -0.01),
        rgba=(0.2, 0.3, 0.4, 1),
    )  # fmt: skip
    for site in spec.sites:
        if site.name.startswith("rf_"):
            parts.sensor(spec, "rangefinder", site.name, site=site.name).intprm[0] = 1  # Distance.


def add_walls_and_ball(spec: mujoco.MjSpec) -> None:
    world = spec.worldbody
    for name, (x, y) in {"px": (-1, 0), "py": (0, -1), "nx": (1, 0), "ny": (0, 1)}.items():
        size, pos = (1, 15, 0.5) if x else (15, 1, 0.5), (15.7 * x, 15.7 * y, 0.7)
        parts.floor(spec, size, f"wall_{name}", pos=pos, zaxis=(-x, -y, 1), material="decoration")
    parts.marker(
        world, "target", (0.4, 0.06), type=parts.CYLINDER, pos=(0, 0, 0.05), material="target"
    )
    ball = world.add_body(name="ball", pos=(0, 0, 3))
    ball.add_freejoint(name="ball_root")
    parts.ball(
        ball,
        "ball",
        0.15,
        material="ball",
        priority=1,
        condim=6,
        friction=(0.7, 0.005, 0.005),
        solref=(-10000, -30),
    )
    ball.add_light(name="ball_light", pos=(0, 0, 4), mode=parts.TRACK_COM)


def _add_torso(world: mujoco.MjsBody) -> mujoco.MjsBody:
    torso = world.add_body(name="torso", pos=(0, 0, 0.57))
    torso.add_freejoint(name="root")
    torso.add_camera(
        name="x", pos=(-1.7, 0, 1), xyaxes=(0, -1, 0, 0.75, 0, 1), mode=parts.TRACK_COM
    )
    torso.add_camera(name="y", pos=(0, 4, 2), xyaxes=(-1, 0, 0, 0, -0.5, 1), mode=parts.TRACK_COM)
    torso.add_camera(name="egocentric", pos=(0.3, 0, 0.11), xyaxes=(0, -1, 0, 0.4, 0, 1), fovy=60)
    torso.add_light(name="light", pos=(0, 0, 4), mode=parts.TRACK_COM)
    for side, y in (("r", -0.07), ("l", 0.07)):
        parts.rod(
            torso,
            f"eye_{side}",
            0.05,
            (0.31, y, 0.08),
            (0.1, y, 0.12),
            type=parts.CYLINDER,
            mass=0,
            **_BODY,
        )
        parts.marker(
            torso, f"pupil_{side}", 0.033, pos=(0.3, y, 0.08), zaxis=parts.X, material="eye"
        )
    torso.add_geom(
        name="torso", type=parts.ELLIPSOID, size=(0.3, 0.27, 0.2), condim=1, material="self"
    )
    parts.marker(torso, "workspace", [0.3] * 3, pos=(0.8, 0, -0.2), material="site", group=3)
    for row, (height, root_x, root_z) in enumerate(_RANGEFINDER_ROWS):
        for column, y in enumerate((-0.02, -0.01, 0, 0.01, 0.02)):
            y = -0.02 if (row, column) == (1, 1) else y  # So it is in dm_control.
            span, name = (0.41, y, height, root_x, 0, root_z), f"rf_{row}{column}"
            parts.marker(
                torso, name, 0.005, type=parts.CAPSULE, fromto=span, material="site", group=4
            )
    parts.marker(torso, "torso_touch", [0.26] * 3, type=parts.BOX, rgba=(0, 0, 1, 0))
    parts.marker(torso, "torso", 0.05, rgba=(1, 0, 0, 1))
    return torso


def _add_leg(torso: mujoco.MjsBody, leg: str, x: int, y: int) -> None:
    hip = torso.add_body(
        name=f"hip_{leg}", pos=(0.2 * x, 0.2 * y, 0), euler=(0, 0, y * (90 - 45 * x))
    )
    hip.add_joint(name=f"yaw_{leg}", range=(-50, 50), **_JOINT)
    hip.add_joint(name=f"pitch_{leg}", axis=parts.Y, range=(-20, 60), **_JOINT)
    parts.rod(hip, f"thigh_{leg}", 0.08, (0.3, 0, 0.11), **_BODY)
    knee = hip.add_body(name=f"knee_{leg}", pos=(0.3, 0, 0.11))
    knee.add_joint(name=f"knee_{leg}", axis=parts.Y, range=(-60, 50), **_JOINT)
    parts.rod(knee, f"shin_{leg}", 0.065, (0.25, 0, -0.25), **_BODY)
    ankle = knee.add_body(name=f"ankle_{leg}", pos=(0.25, 0, -0.25))
    ankle.add_joint(name=f"ankle_{leg}", axis=parts.Y, range=(-45, 55), **_JOINT)
    parts.rod(ankle, f"foot_{leg}", 0.055, (0, 0, -0.25), **_BODY)
    toe = ankle.add_body(name=f"toe_{leg}", pos=(0, 0, -0.3))
    parts.ball(toe, f"toe_{leg}", 0.08, material="effector", friction=(1.5, 0.005, 0.0001), **_BODY)
    parts.marker(toe, f"toe_{leg}", 0.084, material="site", group=4)


def _add_servos(spec: mujoco.MjSpec, leg: str) -> None:
    """Three position servos, which follow their controls with a lag of 0.1 s."""
    pitch, knee, ankle = (f"{joint}_{leg}" for joint in ("pitch", "knee", "ankle"))
    parts.linkage(spec, f"extend_{leg}", {pitch: 0.25, knee: -0.5, ankle: 0.25})
    parts.linkage(spec, f"lift_{leg}", {pitch: 0.5, ankle: -0.5})
    for motion, limits in {"yaw": (-1, 1), "lift": (-1, 1.1), "extend": (-0.8, 0.8)}.items():
        servo = parts.motor(spec, f"{motion}_{leg}", on_tendon=motion != "yaw", ctrlrange=limits)
        parts.set_defaults(
            servo, gainprm=1000, biastype=mujoco.mjtBias.mjBIAS_AFFINE, biasprm=(0, -1000),
            dyntype=mujoco.mjtDyn.mjDYN_FILTER, dynprm=0.1,
        )  # fmt: skip
